"""Runtime processes and their sessions, over the Agent Client Protocol."""
