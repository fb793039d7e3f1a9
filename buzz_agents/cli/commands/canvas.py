import click

from buzz_agents.cli.common import inputs
from buzz_agents.cli.common.context import channel_option, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.queries import Queries
from buzz_core.protocol.chat import canvas

group = CommandGroup(
    "canvas",
    "Read and write a channel's shared document.",
    """
    get --channel release
    set --channel release --content - < plan.md
    """,
)


@group.command()
@channel_option
@connected
async def get(queries: Queries, channel: str) -> object:
    """Print the canvas as Markdown, or null if there is none."""
    current = await queries.canvas(await queries.channel_id(channel))
    return current.text if current else None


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
