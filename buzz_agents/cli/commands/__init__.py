"""One module for each group of `buzz` commands."""
