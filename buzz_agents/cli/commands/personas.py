"""`buzz personas`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from buzz_agents.cli.common import context, output
from buzz_agents.cli.common.context import PATH, connected, local
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.queries import Queries
from buzz_core.errors import NotFound
from buzz_core.personas import convert, files, records
from buzz_core.personas.model import Bundle
from buzz_core.text import one_line

_path_argument = click.argument("path", type=PATH)
only_option = click.option("--only", metavar="ID", help="One agent of a pack or team.")

group = CommandGroup(
    "personas",
    "Read and convert agents: packs, snapshots, specs, and Claude Code, Copilot and Codex files.",
    """
    show .claude/agents/debugger.md
    convert .claude/agents/debugger.md --to codex --out .codex/agents/debugger.toml
    convert ./meadow-core --to team.png --out meadow.team.png
    publish ./meadow-core --share
    list
    """,
)


def export_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--force", is_flag=True, help="Overwrite what is there."),
        click.option(
            "--memory",
            type=click.Choice(convert.MEMORY_LEVELS),
            default="none",
            help="In plain text.",
        ),
        click.option("--out", required=True, type=PATH, help="A file or, for several, a folder."),
        click.option(
            "--to",
            required=True,
            type=click.Choice(convert.FORMATS, case_sensitive=False),
            metavar="FORMAT",
            help=f"One of {', '.join(convert.FORMATS)}.",
        ),
    ):
        command = option(command)
    return command


def export_bundle(bundle: Bundle, to: str, out: Path, memory: str, force: bool) -> object:
    result = convert.convert(bundle, to, memory)
    written = [str(path) for path in result.save(out, overwrite=force)]
    if output.is_table():
        return "\n".join([*(f"Wrote {path}" for path in written), *map(str, result.losses)])
    return {"format": to, "written": written, "lost": result.losses, "warnings": bundle.warnings}


def read(path: Path, only: str | None) -> Bundle:
    """A locked card opens only if a key is given, which no other file needs."""
    bundle = files.read(path, context.caller().keys())
    if output.is_table():  # JSON has a key for these.
        for warning in bundle.warnings:
            output.write_notice("warning", warning)
    if only is None:
        return bundle
    for persona in bundle.personas:
        if only.casefold() in (persona.id.casefold(), persona.name.casefold()):
            return msgspec.structs.replace(
                bundle.with_only(persona), id="", name="", version="", description=""
            )
    raise NotFound(
        f"It has no such agent. It has: {one_line(', '.join(x.id for x in bundle.personas), 600)}"
    )


@group.command()
@_path_argument
@only_option
@local
async def show(path: Path, only: str | None) -> object:
    """Print what a file or folder defines, in one shape whatever its format."""
    bundle = read(path, only)
    if output.is_table():
        return [
            {"agent": x.id, "name": x.name, "role": x.role, "description": x.description}
            for x in bundle.personas
        ]
    heading = (
        "format",
        "id",
        "name",
        "version",
        "description",
        "instructions",
        "extras",
        "warnings",
    )
    personas = [each.changed_fields() if output.is_compact() else each for each in bundle.personas]
    return {x: getattr(bundle, x) for x in heading} | {
        "files": [*bundle.files],
        "personas": personas,
    }


@group.command("convert")
@_path_argument
@only_option
@export_options
@local
async def convert_(path: Path, only: str | None, **options: Any) -> object:
    """Write it in another format, and list what did not fit."""
    return export_bundle(read(path, only), **options)


@group.command()
@_path_argument
@only_option
@click.option(
    "--share/--no-share", default=None, help="Let other members read it. Default: no change."
)
@connected
async def publish(queries: Queries, path: Path, only: str | None, share: bool | None) -> object:
    """Keep its personas, and its team, on the relay."""
    return {"published": await records.publish(queries, read(path, only), shared=share)}


@group.command("list")
@connected
async def list_(queries: Queries) -> object:
    """List your personas on the relay, and those that others have shared."""
    return [
        {
            "slug": x.id,
            "display_name": x.name,
            "owner": x.author,
            "runtime": x.runtime,
            "model": x.model,
        }
        for x in await records.on_relay(queries)
    ]
