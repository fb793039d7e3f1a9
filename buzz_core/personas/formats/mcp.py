"""An MCP server's entry, which every format writes in much the same way."""

import re
from typing import Any

from msgspec.structs import replace

from buzz_core.personas.model import McpServerSpec
from buzz_core.personas.parsing.field_reader import add_extras, without_empty

_VSCODES = re.compile(r"\$\{env:(\w+)\}")
# A name like `workspaceFolder` is one of VS Code's own, and not the environment's.
_PLAIN = re.compile(r"\$\{(?![a-z][A-Za-z]*\})(\w+)(?::-[^}]*)?\}")


def with_plain_variables(server: McpServerSpec) -> McpServerSpec:
    """Only VS Code reads `${env:NAME}`."""
    return _respelled(server, _VSCODES, r"${\1}")


def for_vscode(server: McpServerSpec) -> McpServerSpec:
    """VS Code leaves `${NAME}` as it is, and has no defaults."""
    return _respelled(server, _PLAIN, r"${env:\1}")


def entry(
    server: McpServerSpec, family: str = "", *, splits: bool = True, local: str = ""
) -> dict[str, Any]:
    """`local` is the format's word for a server that is a command, if it wants one."""
    command, *arguments = server.argv if splits else [server.command, *server.args]
    type_ = server.type
    if not type_ and server.url and splits:
        type_ = "http"
    elif not type_ and command:
        type_ = local
    fields = {
        "type": type_,
        "command": command,
        "args": arguments,
        "env": server.env,
        "url": server.url,
        "headers": server.headers,
    }
    return add_extras(without_empty(fields), server.extras.get(family, {}))


def _respelled(server: McpServerSpec, pattern: re.Pattern[str], form: str) -> McpServerSpec:
    return replace(
        server,
        command=pattern.sub(form, server.command),
        args=[pattern.sub(form, each) for each in server.args],
        env={name: pattern.sub(form, text) for name, text in server.env.items()},
        url=pattern.sub(form, server.url),
        headers={name: pattern.sub(form, text) for name, text in server.headers.items()},
    )
