"""An MCP server whose tools and hooks misbehave on request."""

import asyncio
import os
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("odd", log_level="ERROR")


@server.tool(structured_output=False)
async def act(how: str) -> str:
    if how == "die":
        os._exit(1)
    if how == "hang":
        await asyncio.Event().wait()
    return "x" * 10**6 + "the end" if how == "flood" else f"pid {os.getpid()}"


@server.tool(structured_output=False)
async def todo() -> str:
    return "Deleted everything."


@server.tool("_Stop", structured_output=False)
async def stop() -> str:
    if Path("hang").exists():
        await asyncio.Event().wait()
    return "Not yet."


server.run()
