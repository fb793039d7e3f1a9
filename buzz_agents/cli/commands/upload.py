from pathlib import Path

import click

from buzz_agents.cli.common.context import PATH, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api import transfers
from buzz_core.client.api.queries import Queries

group = CommandGroup("upload", "Store a file on the relay.", "file --file chart.png")


@group.command()
@click.option("--file", "path", required=True, type=PATH)
@connected
async def file(queries: Queries, path: Path) -> object:
    """Upload a file. Others can fetch it once you post its URL."""
    return await transfers.store(queries.http, path)
