"""The one launcher of the local relay and agents."""
