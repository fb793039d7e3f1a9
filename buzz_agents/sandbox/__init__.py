"""The sandbox around a runtime or a hook: what is inside, and the proxy that leads out."""
