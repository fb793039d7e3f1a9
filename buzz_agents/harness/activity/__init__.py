"""What the agent does in a turn, as the steps that its thread shows."""
