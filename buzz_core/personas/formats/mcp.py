"""An MCP server's entry, which every format writes in much the same way."""

import re
import shlex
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


def for_opencode(server: McpServerSpec) -> McpServerSpec:
    return _respelled(with_plain_variables(server), _PLAIN, r"{env:\1}")


def through_shell(
    server: McpServerSpec, *, names_variables: bool = True
) -> tuple[McpServerSpec, list[str]]:
    """For a tool that expands nothing, but passes variables on. Also return their names.

    Where the file `names_variables` to pass on, one that keeps its name needs no shell.
    """
    server = with_plain_variables(server)
    env = {name: text for name, text in server.env.items() if _PLAIN.search(text)}
    texts = [*server.argv, *env.values()]
    names = list(dict.fromkeys(x[1] for text in texts for x in _PLAIN.finditer(text)))
    server = replace(server, env={x: text for x, text in server.env.items() if x not in env})
    renamed = {
        name: text for name, text in env.items() if text != f"${{{name}}}" or not names_variables
    }
    if not (renamed or any(map(_PLAIN.search, server.argv))):
        return server, names
    pairs = {x: f"{shlex.quote(x)}={_shell_word(text)}" for x, text in renamed.items()}
    # Arguments can be seen by others, so `env` sets only the names that a shell cannot.
    plain = [pairs.pop(x) for x in renamed if x.isascii() and x.isidentifier()]
    start = [*(["export", *plain, "&&"] if plain else []), "exec", *(["env"] if pairs else [])]
    script = " ".join([*start, *pairs.values(), *map(_shell_word, server.argv)])
    return replace(server, command="sh", args=["-c", script]), names


def _shell_word(text: str) -> str:
    """Quote all but the variables."""
    parts, end = [], 0
    for found in _PLAIN.finditer(text):
        default = re.sub(r'["$`\\]', r"\\\g<0>", found[0][found.end(1) - found.start() : -1])
        before = text[end : found.start()]
        parts += [before and shlex.quote(before), f'"${{{found[1]}{default}}}"']
        end = found.end()
    return "".join(parts) + (shlex.quote(text[end:]) if text[end:] or not parts else "")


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
