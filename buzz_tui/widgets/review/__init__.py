"""A diff with a cursor and comments, and the list of its files."""
