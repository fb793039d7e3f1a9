"""`buzz-dev-mcp`: a shell, files, pictures and a to-do list, as MCP tools."""
