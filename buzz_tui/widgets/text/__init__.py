"""Functions that format messages, links and names."""
