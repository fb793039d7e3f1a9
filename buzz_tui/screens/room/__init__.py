"""The main screen. `view` shows the workspace, and `screen` adds what the user can do."""
