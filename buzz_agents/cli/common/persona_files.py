"""Reading and writing persona files, for `buzz personas` and `buzz agents import` and `export`."""

from pathlib import Path

import click
import msgspec

from buzz_agents.cli.common import context, output
from buzz_agents.cli.common.context import PATH, stacked
from buzz_core.errors import NotFound
from buzz_core.personas import convert, files
from buzz_core.personas.model import Bundle
from buzz_core.text import one_line

only_option = click.option("--only", metavar="ID", help="One agent of a pack or team.")
export_options = stacked(
    click.option(
        "--to",
        required=True,
        type=click.Choice(convert.FORMATS, case_sensitive=False),
        metavar="FORMAT",
        help=f"One of {', '.join(convert.FORMATS)}.",
    ),
    click.option("--out", required=True, type=PATH, help="A file or, for several, a folder."),
    click.option(
        "--memory", type=click.Choice(convert.MEMORY_LEVELS), default="none", help="In plain text."
    ),
    click.option("--force", is_flag=True, help="Overwrite what is there."),
    click.option("--drop-limits", is_flag=True, help="Write it even if it would gain rights."),
)


def export_bundle(
    bundle: Bundle, to: str, out: Path, memory: str, force: bool, drop_limits: bool
) -> object:
    result = convert.convert(bundle, to, memory, drop_limits=drop_limits)
    written = [str(path) for path in result.save(out, overwrite=force)]
    if output.is_table():
        return "\n".join([*(f"Wrote {path}" for path in written), *map(str, result.losses)])
    return {"format": to, "written": written, "lost": result.losses, "warnings": bundle.warnings}


def read_bundle(path: Path, only: str | None) -> Bundle:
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
