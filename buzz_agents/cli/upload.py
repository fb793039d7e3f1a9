"""`buzz upload`."""

from pathlib import Path

import click

from buzz_agents.cli.call import PATH, connected
from buzz_agents.cli.group import Group
from buzz_core.client import transfers
from buzz_core.client.lookup import Lookup

group = Group("upload", "Store a file on the relay.", "file --file chart.png")


@group.command()
@click.option("--file", "path", required=True, type=PATH)
@connected
async def file(lookup: Lookup, path: Path) -> object:
    """Upload a file. Others can fetch it once you post its URL."""
    return await transfers.store(lookup.bridge, path)
