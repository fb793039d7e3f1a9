"""The main screen. `screen` handles input, `panes` draws, and `parts` is what commands get."""
