"""The `buzz-relay` subcommands."""
