"""The MCP client: connections to servers, their tools, and which calls need permission."""
