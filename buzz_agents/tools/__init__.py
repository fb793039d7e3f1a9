"""MCP servers that a runtime is offered."""
