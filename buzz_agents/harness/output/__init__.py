"""Step 4: publish the outcome, and progress on the way."""
