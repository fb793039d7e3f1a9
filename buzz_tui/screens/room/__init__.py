"""The main screen. `view` shows the workspace, and `screen` turns keys into commands."""
