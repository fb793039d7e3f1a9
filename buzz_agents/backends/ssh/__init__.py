"""Run an agent on a host that the system's `ssh` reaches."""
