"""Sending frames to the terminal: only what has changed, and no faster than it takes them."""
