"""`buzz canvas`."""

import click

from buzz_agents.cli import inputs
from buzz_agents.cli.call import channel_option, connected
from buzz_agents.cli.group import Group
from buzz_core.client.lookup import Lookup
from buzz_core.protocol import canvas

group = Group(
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
async def get(lookup: Lookup, channel: str) -> object:
    """Print the canvas as Markdown, or null if there is none."""
    current = await lookup.canvas(await lookup.channel_id(channel))
    return current.text if current else None


@group.command("set")
@channel_option
@click.option("--content", required=True, help="The whole document, or - to read stdin.")
@click.option("--allow-empty", is_flag=True, help="Save empty standard input.")
@connected
async def set_(lookup: Lookup, channel: str, content: str, allow_empty: bool) -> object:
    """Replace the canvas."""
    text = inputs.refuse_empty(inputs.text_or_stdin(content), allow_empty or content != "-")
    channel = await lookup.channel_id(channel)
    return await lookup.bridge.publish(canvas.save(channel, text, await lookup.canvas(channel)))
