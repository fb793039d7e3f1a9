import shutil
import sys
import tempfile
from pathlib import Path

import click

from buzz_agents.cli.common.context import PATH, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.output import SILENT
from buzz_core.client.api import transfers
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.local.files import replacing, writing
from buzz_core.protocol.chat import media

group = CommandGroup("media", "Fetch a file from the relay.", "get URL --output chart.png")


@group.command()
@click.argument("source", metavar="URL_OR_SHA256")
@click.option("--output", "-o", type=PATH, help="Default: standard output.")
@connected
async def get(queries: Queries, source: str, output: Path | None) -> object:
    """Download a file, and check it against its hash."""
    name = media.name_in(source)
    if name is None:
        raise InvalidInput("Give a file's SHA-256, or its URL on this relay: …/media/SHA256.ext")
    if output and str(output) != "-":
        with replacing(output) as target:
            await transfers.fetch(queries.http, name, target)
    elif sys.stdout.isatty():
        raise InvalidInput("A file could garble this terminal. Give --output, or a pipe.")
    else:
        with tempfile.TemporaryFile() as target:
            with writing(Path(tempfile.gettempdir())):
                await transfers.fetch(queries.http, name, target)
            target.seek(0)
            shutil.copyfileobj(target, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    return SILENT
