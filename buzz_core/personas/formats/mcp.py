"""An MCP server's entry, which every format writes in much the same way."""

from typing import Any

from buzz_core.personas.model import Server
from buzz_core.personas.sheet import merged


def entry(
    server: Server, family: str = "", *, splits: bool = True, local: str = ""
) -> dict[str, Any]:
    """`local` is the format's word for a server that is a command, if it wants one."""
    command, *arguments = server.argv if splits else [server.command, *server.args]
    fields = {
        "type": server.type or ("http" if server.url and splits else local * bool(command)),
        "command": command,
        "args": arguments,
        "env": server.env,
        "url": server.url,
        "headers": server.headers,
    }
    return merged(
        {key: value for key, value in fields.items() if value}, server.extras.get(family, {})
    )
