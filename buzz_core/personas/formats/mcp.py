"""An MCP server's entry, which every format writes in much the same way."""

import re
import shlex
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from buzz_core.personas.model import McpServerSpec
from buzz_core.personas.parsing.field_reader import add_extras, without_empty

_VSCODES = re.compile(r"\$\{env:(\w+)\}")
# A name like `workspaceFolder` is one of VS Code's own, and not the environment's.
_PLAIN = re.compile(r"\$\{(?![a-z][A-Za-z]*\})(\w+)(?::-([^}]*))?\}")

_Spelling = Callable[[str, str | None], str]
"""Writes a variable, with its default, as a word for the shell."""


def with_plain_variables(server: McpServerSpec) -> McpServerSpec:
    """Only VS Code reads `${env:NAME}`."""
    return _respelled(server, _VSCODES, r"${\1}")


def for_vscode(server: McpServerSpec) -> McpServerSpec:
    """VS Code leaves `${NAME}` as it is, and has no defaults."""
    return _respelled(_with_defaults_in_shell(server), _PLAIN, r"${env:\1}")


def for_opencode(server: McpServerSpec) -> McpServerSpec:
    return _respelled(_with_defaults_in_shell(with_plain_variables(server)), _PLAIN, r"{env:\1}")


def _with_defaults_in_shell(server: McpServerSpec) -> McpServerSpec:
    """The script has no `${NAME}`, which the tool might fill in with a secret."""
    used = (x for text in (*server.argv, *server.env.values()) for x in _PLAIN.finditer(text))
    if not (server.command and any(each[2] for each in used)):
        return server
    server, names = through_shell(server, spelling=_without_braces)
    return replace(server, env={name: f"${{{name}}}" for name in names} | server.env)


def _in_braces(name: str, default: str | None) -> str:
    escaped = re.sub(r'["$`\\]', r"\\\g<0>", "" if default is None else f":-{default}")
    return f'"${{{name}{escaped}}}"'


def _without_braces(name: str, default: str | None) -> str:
    value = f'"${name}"'
    if not default:
        return value
    return f'"$(test -n {value} && printf %s {value} || printf %s {shlex.quote(default)})"'


def through_shell(
    server: McpServerSpec, *, names_variables: bool = True, spelling: _Spelling = _in_braces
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
    pairs = {x: f"{shlex.quote(x)}={_shell_word(text, spelling)}" for x, text in renamed.items()}
    # Arguments can be seen by others, so `env` sets only the names that a shell cannot.
    plain = [pairs.pop(x) for x in renamed if x.isascii() and x.isidentifier()]
    start = [*(["export", *plain, "&&"] if plain else []), "exec", *(["env"] if pairs else [])]
    script = " ".join([*start, *pairs.values(), *(_shell_word(x, spelling) for x in server.argv)])
    return replace(server, command="sh", args=["-c", script]), names


def _shell_word(text: str, spelling: _Spelling) -> str:
    """Quote all but the variables."""
    parts, end = [], 0
    for found in _PLAIN.finditer(text):
        before = text[end : found.start()]
        parts += [before and shlex.quote(before), spelling(found[1], found[2])]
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
