"""A thread as a task: its requests, its turns in its checkout, and what its owner sees of it."""
