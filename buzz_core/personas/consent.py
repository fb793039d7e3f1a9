"""The commands that a persona would run, for its owner to see and agree to first."""

import hashlib
import shlex
from collections.abc import Sequence

import msgspec

from buzz_core.personas.model import Bundle, Persona, Server
from buzz_core.text import one_line, printable

_SHOWN_BYTES = 20_000


def servers_of(persona: Persona) -> list[Server]:
    """Only those that are commands can be given to a runtime."""
    named = {server.id: server for server in (*persona.mcp_servers, *persona.claude_mcp_servers)}
    return [named[id_] for id_ in sorted(named) if named[id_].command]


def commands_of(persona: Persona) -> list[str]:
    def line(server: Server) -> str:
        variables = (f"{name}={shlex.quote(value)}" for name, value in server.env.items())
        return f"MCP server {server.id}: {' '.join([*variables, shlex.join(server.argv)])}"

    hooks = (f"Hook {name}: ./{script}" for name, script in persona.hooks.items() if script)
    return [
        printable(each).replace("\n", "\\n") for each in (*map(line, servers_of(persona)), *hooks)
    ]


def listing_of(personas: Sequence[Persona], bundle: Bundle) -> list[str]:
    """Return their commands, and then once each file that their hooks come with.

    A path tells the owner nothing. Only a file's own text is indented.
    """
    lines = [f"{one_line(x.id)}: {command}" for x in personas for command in commands_of(x)]
    scripts = {path: data for x in personas for path, data in scripts_of(x, bundle).items()}
    for path, data in scripts.items():
        text = printable(data[:_SHOWN_BYTES].decode(errors="replace"))
        lines += [f"./{one_line(path, 300)} is:", *(f"  | {x}" for x in text.splitlines())]
        if len(data) > _SHOWN_BYTES:
            lines.append(
                f"Only the start of its {len(data):,} bytes is shown. Read it in the pack."
            )
    return lines


def scripts_of(persona: Persona, bundle: Bundle) -> dict[str, bytes]:
    """Return every file that its hooks come with."""
    scripts = set(persona.hooks.values())
    return {
        x: data
        for x, data in sorted(bundle.files.items())
        if scripts and (x in scripts or not x.startswith("skills/"))
    }


def digest_of(persona: Persona, bundle: Bundle) -> str:
    """An agreement holds only while the commands and the files they can run stay the same.

    Those include its skills, which are copied to the folder that the commands run in.
    """
    parts = (
        sorted(commands_of(persona)),
        [(x.argv, x.env) for x in servers_of(persona)],
        scripts_of(persona, bundle),
        {x: data for x, data in bundle.with_only(persona).files.items() if x.startswith("skills/")},
    )
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def digest_of_all(bundle: Bundle) -> str:
    digests = " ".join(digest_of(persona, bundle) for persona in bundle.personas)
    return hashlib.sha256(digests.encode()).hexdigest()[:32]


def without_commands(persona: Persona) -> Persona:
    return msgspec.structs.replace(persona, mcp_servers=[], claude_mcp_servers=[], hooks={})
