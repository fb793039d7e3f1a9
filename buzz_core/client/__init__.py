"""Talking to a relay: one request at a time (`Lookup`), or live (`Workspace`)."""
