"""The list of tasks, and the comparison of two."""
