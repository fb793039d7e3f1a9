"""A runtime's permission requests."""
