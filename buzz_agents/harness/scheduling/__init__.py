"""Step 2: decide which request gets a turn, and when."""
