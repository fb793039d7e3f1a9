from dataclasses import replace

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected, since_option
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat import views

group = CommandGroup(
    "feed",
    "See what concerns you, across channels.",
    """
    get
    get --types activity --since 1798761600
    """,
)


@group.command()
@since_option
@click.option(
    "--types",
    default="mentions,needs_action",
    show_default=True,
    help=f"Any of {', '.join(views.FEEDS)}, separated by commas.",
)
@paged(20, 50)
@connected
async def get(queries: Queries, since: int | None, types: str, paging: PageRequest) -> object:
    """List events, newest first."""
    names = [name.strip() for name in types.split(",")]
    if not views.FEEDS.keys() >= set(names):
        raise InvalidInput(f"--types takes any of {', '.join(views.FEEDS)}, separated by commas.")
    # As plain filters, because a relay's own feed view cannot be paged.
    feeds = (views.feed(name, queries.me) for name in names)
    events, cursor = await paging.events(queries, *(replace(each, since=since) for each in feeds))
    return await output.event_page(queries, events, cursor, names_channels=True)
