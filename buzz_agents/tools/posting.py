"""An MCP server with one tool, to post a message. Some runtimes' shells cannot reach the relay."""

import os
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from buzz_core.client.bridge import Bridge
from buzz_core.client.identity import Identity
from buzz_core.client.lookup import Lookup
from buzz_core.errors import BuzzError
from buzz_core.local.keyfile import read_keys
from buzz_core.nostr.address import RelayAddress

server = MCPServer("buzz", log_level="WARNING")


@server.tool()
async def send_message(channel: str, content: str, reply_to: str | None = None) -> str:
    """Post Markdown to a Buzz channel, by its id. `reply_to` is the id of the message to answer."""
    try:
        keys = read_keys(Path(os.environ["BUZZ_PRIVATE_KEY_FILE"]))
        identity = Identity.with_auth_tag(keys, os.environ.get("BUZZ_AUTH_TAG"))
        async with Bridge(RelayAddress.parse(os.environ["BUZZ_RELAY_URL"]), identity) as bridge:
            receipt, _ = await Lookup(bridge).send(channel, content, reply_to=reply_to)
    except BuzzError as error:
        raise ToolError(str(error)) from None
    return f"Posted as {receipt.event_id}."


if __name__ == "__main__":
    server.run()
