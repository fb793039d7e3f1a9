"""The parts of a `Workspace`: history, the outbox's sender, read marks and agents' activity."""
