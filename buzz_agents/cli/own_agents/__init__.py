"""The `buzz --as-me agents` commands, which manage this machine's agents."""
