"""An MCP server with one tool, to post a message. Some runtimes' shells cannot reach the relay."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from buzz_agents.tools.identity import bridge_from_environment
from buzz_core.client.lookup import Lookup
from buzz_core.errors import BuzzError

server = MCPServer("buzz", log_level="WARNING")


@server.tool()
async def send_message(channel: str, content: str, reply_to: str | None = None) -> str:
    """Post Markdown to a Buzz channel, by its id. `reply_to` is the id of the message to answer."""
    try:
        async with bridge_from_environment() as bridge:
            receipt, _ = await Lookup(bridge).send(channel, content, reply_to=reply_to)
    except BuzzError as error:
        raise ToolError(str(error)) from None
    return f"Posted as {receipt.event_id}."


if __name__ == "__main__":
    server.run()
