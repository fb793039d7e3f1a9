"""Create, store, start and stop a user's agents and the relay of their own workspace."""
