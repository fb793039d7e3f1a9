"""Step 3: run one turn."""
