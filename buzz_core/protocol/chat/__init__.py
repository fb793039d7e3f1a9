"""Channels and what is posted in them."""
