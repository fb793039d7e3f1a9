"""What a connected client knows, in memory. No I/O."""
