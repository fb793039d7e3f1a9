"""Keep the state and the storage in step with the relay."""
