"""Reviewing a task, a pull request or a patch."""
