"""Base classes and dialogs that the other screens are built from."""
