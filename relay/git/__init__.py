"""Hosted repositories on disk, and who may do what in them. The real `git` does the work."""
