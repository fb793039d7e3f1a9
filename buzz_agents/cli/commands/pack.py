import json
from collections.abc import Iterator
from pathlib import Path

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import PATH, local
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.personas import consent
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, Persona
from buzz_core.text import one_line

_PREVIEW_CHARACTERS = 80

group = CommandGroup(
    "pack",
    "Check a persona pack, as a folder or a zip. Nothing in it is run.",
    """
    validate ./meadow-core
    inspect meadow-core.zip
    """,
)


@group.command()
@click.argument("path", type=PATH)
@local
async def validate(path: Path) -> object:
    """Print each error and warning, and exit with 1 if there is an error."""
    try:
        warnings = pack.read(pack.open_(path)).warnings
    except InvalidInput as problems:
        for line in str(problems).splitlines():
            output.report(f"  ERROR: {line}")
        raise InvalidInput("Validation failed.") from None
    for warning in warnings:
        output.report(f"  WARN:  {warning}")
    return "Valid (with warnings)." if warnings else "Valid."


@group.command()
@click.argument("path", type=PATH)
@local
async def inspect(path: Path) -> object:
    """Show each persona's values, after the pack's defaults."""
    files = pack.open_(path)
    try:
        bundle = pack.read(files)
    except InvalidInput as problems:
        raise BuzzError(str(problems)) from None
    lines = [
        f"Pack: {one_line(bundle.name)} ({one_line(bundle.id)})",
        f"Version: {one_line(bundle.version)}",
        f"Personas: {len(bundle.personas)}",
        "",
    ]
    for persona in bundle.personas:
        lines.append(f"  {persona.id}")
        for label, value in _fields(persona, bundle):
            if value not in ("", None):
                lines.append(f"    {label}: {one_line(str(value), 2000)}")
        lines.append("")
    return "\n".join(lines)


def _fields(persona: Persona, bundle: Bundle) -> Iterator[tuple[str, object]]:
    triggers = []
    if persona.triggers.mentions:
        triggers.append("mentions")
    if persona.triggers.keywords:
        triggers.append(f"keywords {json.dumps(persona.triggers.keywords, ensure_ascii=False)}")
    if persona.triggers.all_messages:
        triggers.append("all_messages")
    prompt = preview = bundle.whole_prompt(persona)
    if len(prompt) > _PREVIEW_CHARACTERS:
        preview = f"{prompt[: _PREVIEW_CHARACTERS - 3]}..."
    yield from {
        "Display": persona.name,
        "Description": persona.description,
        "Model": ":".join(filter(None, (persona.provider, persona.model))),
        "Temperature": persona.temperature,
        "Max context tokens": persona.max_context_tokens,
        "Subscribe": ", ".join(persona.subscribe or ()),
        "Triggers": " + ".join(triggers),
        "Thread replies": str(persona.thread_replies).lower(),
        "Broadcast replies": str(persona.broadcast_replies).lower(),
        "MCP servers": len(persona.mcp_servers) or None,
        "Skills": ", ".join(skill.name for skill in persona.skills),
        "Avatar": persona.avatar.partition(";")[0].removeprefix("data:"),
        "System prompt": f"{len(prompt)} chars ({preview})",
        "Env vars": ", ".join(
            f"{name}={value}" for name, value in pack.environment(persona).items()
        ),
    }.items()
    yield from (("Runs", command) for command in consent.commands_of(persona, bundle))
