"""The background process that tells you what needs you, and restarts what dies."""
