from pathlib import Path
from typing import Any

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import PATH, connected, local
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.persona_files import (
    export_bundle,
    export_options,
    only_option,
    read_bundle,
)
from buzz_core.client.api.queries import Queries
from buzz_core.personas import records

_HEADING = ("format", "id", "name", "version", "description", "instructions", "extras", "warnings")
_path_argument = click.argument("path", type=PATH)

group = CommandGroup(
    "personas",
    "Read and convert agents: packs, snapshots, specs, and the files of six coding tools.",
    """
    show .claude/agents/debugger.md
    convert .claude/agents/debugger.md --to codex --out .codex/agents/debugger.toml
    convert ./meadow-core --to team.png --out meadow.team.png
    publish ./meadow-core --share
    list
    """,
)


@group.command()
@_path_argument
@only_option
@local
async def show(path: Path, only: str | None) -> object:
    """Print what a file or folder defines, in one shape whatever its format."""
    bundle = read_bundle(path, only)
    if output.is_table():
        return [
            {"agent": x.id, "name": x.name, "role": x.role, "description": x.description}
            for x in bundle.personas
        ]
    personas = [each.changed_fields() if output.is_compact() else each for each in bundle.personas]
    heading = {name: getattr(bundle, name) for name in _HEADING}
    return heading | {"files": [*bundle.files], "personas": personas}


@group.command("convert")
@_path_argument
@only_option
@export_options
@local
async def convert_(path: Path, only: str | None, **options: Any) -> object:
    """Write it in another format, and list what did not fit."""
    return export_bundle(read_bundle(path, only), **options)


@group.command()
@_path_argument
@only_option
@click.option(
    "--share/--no-share", default=None, help="Let other members read it. Default: no change."
)
@connected
async def publish(queries: Queries, path: Path, only: str | None, share: bool | None) -> object:
    """Keep its personas, and its team, on the relay."""
    return {"published": await records.publish(queries, read_bundle(path, only), shared=share)}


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
