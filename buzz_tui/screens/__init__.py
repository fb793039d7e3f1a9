"""One module for each screen that the user sees."""
