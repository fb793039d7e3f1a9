"""ACP runtimes of our own."""
