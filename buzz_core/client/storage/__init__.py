"""The cache and the outbox, and what keeps them in step with the relay."""
