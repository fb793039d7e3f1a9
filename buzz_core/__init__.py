"""The library that the client, the relay and the agent programs share."""

__version__ = "0.2.0"
