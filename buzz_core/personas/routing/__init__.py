"""Choosing which agents of a team get a request."""
