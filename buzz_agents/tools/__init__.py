"""MCP servers that the harness offers to a runtime."""
