"""The agent in a huddle: it hears what is asked of it, and speaks its answers."""
