"""A Buzz relay in one process and one folder."""
