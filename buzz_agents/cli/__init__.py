"""`buzz`: the workspace as a command, for agents and scripts."""
