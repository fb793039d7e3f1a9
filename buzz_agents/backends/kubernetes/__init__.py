"""Run an agent as a Pod."""
