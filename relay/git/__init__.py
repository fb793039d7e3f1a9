"""Hosted repositories: who may do what in them, and the real `git` behind smart HTTP."""
