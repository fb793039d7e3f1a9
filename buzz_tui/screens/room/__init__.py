"""The panes of the main screen, and the lists and dialogs that lead to a message."""
