"""Subcommands and helpers of the `repos`, `issues`, `patches` and `pr` groups."""
