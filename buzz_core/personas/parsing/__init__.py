"""Reading fields from files that people write, with errors that name the line."""
