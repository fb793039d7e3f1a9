"""Talk to a relay: one-shot (`Queries`), live (`LiveClient`), or with history (`Workspace`)."""
