"""Step 1: receive events, and classify them."""
