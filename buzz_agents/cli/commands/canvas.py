from dataclasses import replace

import click

from buzz_agents.cli.common import inputs
from buzz_agents.cli.common.context import channel_option, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core.client.api.queries import Queries, checked_event_id
from buzz_core.client.transport.http import PublishReceipt
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat import canvas
from buzz_core.protocol.chat.canvas import Canvas

_REVISIONS_PER_QUERY = 50
"""Each comes with its whole text."""

group = CommandGroup(
    "canvas",
    "Read and write a channel's shared document.",
    """
    get --channel release
    set --channel release --content - < plan.md
    history --channel release
    get --channel release --revision EVENT_ID
    restore --channel release --revision EVENT_ID
    """,
)


@group.command()
@channel_option
@click.option("--revision", metavar="EVENT", help="An earlier one, from `history`.")
@connected
async def get(queries: Queries, channel: str, revision: str | None) -> object:
    """Print the canvas as Markdown, or null if there is none."""
    channel = await queries.channel_id(channel)
    found = await (
        queries.canvas(channel) if revision is None else _revision(queries, channel, revision)
    )
    return found.text if found else None


@group.command("set")
@channel_option
@click.option("--content", required=True, help="The whole document, or - to read stdin.")
@click.option("--allow-empty", is_flag=True, help="Save empty standard input.")
@connected
async def set_(queries: Queries, channel: str, content: str, allow_empty: bool) -> object:
    """Replace the canvas."""
    text = inputs.refuse_empty(inputs.text_or_stdin(content), allow_empty or content != "-")
    channel = await queries.channel_id(channel)
    return await queries.http.publish(canvas.save(channel, text, await queries.canvas(channel)))


@group.command()
@channel_option
@paged(50, 10_000)
@connected
async def history(queries: Queries, channel: str, paging: PageRequest) -> object:
    """List the revisions, newest first."""
    enough = paging.offset + paging.limit + 1
    wanted = canvas.revisions(await queries.channel_id(channel), min(enough, _REVISIONS_PER_QUERY))
    rows: list[object] = []
    # In the relay's own order, whose first is the current one.
    while len(rows) < enough and (page := await queries.http.query(wanted)):
        rows += [{"event_id": x.id, "author": x.pubkey, "created_at": x.created_at} for x in page]
        wanted = wanted.older_than(page[-1])
    return paging.of(rows)


@group.command()
@channel_option
@click.option("--revision", required=True, metavar="EVENT", help="From `history`.")
@connected
async def restore(queries: Queries, channel: str, revision: str) -> object:
    """Save an earlier revision's text as a new one."""
    channel = await queries.channel_id(channel)
    earlier = await _revision(queries, channel, revision)
    if earlier is None:
        raise InvalidInput("This canvas has no such revision. `buzz canvas history` lists them.")
    current = await queries.canvas(channel)
    if current == earlier:
        return PublishReceipt(earlier.revision, accepted=True, message="already-current")
    return await queries.http.publish(canvas.save(channel, earlier.text, current))


async def _revision(queries: Queries, channel: str, id_: str) -> Canvas | None:
    wanted = replace(canvas.newest(channel), ids=[checked_event_id(id_, "canvas history")])
    event = await queries.current(wanted)
    return Canvas.parse(event) if event else None
