"""Agents to start from: the starters, and a whole spec from a name and a sentence."""
