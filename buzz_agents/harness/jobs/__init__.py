"""Jobs that the agent takes, gives out or routes."""
