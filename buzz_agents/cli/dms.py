"""`buzz dms`."""

from collections.abc import Callable
from functools import partial

import click

from buzz_agents.cli import output
from buzz_agents.cli.call import MEMBER_HELP, channel_option, connected, pubkey_option
from buzz_agents.cli.group import Group
from buzz_agents.cli.paging import Span, paged
from buzz_core.client.lookup import Lookup
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Template
from buzz_core.protocol import channels, dms, tags
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.kinds import MESSAGE_KINDS

group = Group(
    "dms",
    "Open and list direct messages. Write in one with `buzz messages send --channel @Name`.",
    """
    list
    open --pubkey Ada --pubkey Scout
    add-member --channel @Ada --pubkey Bo
    hide --channel @Ada
    """,
)


@group.command("list")
@click.option("--include-hidden", is_flag=True)
@paged(50, 200)
@connected
async def list_(lookup: Lookup, include_hidden: bool, span: Span) -> object:
    """List your direct messages, newest first."""
    hidden = set() if include_hidden else await _hidden(lookup)
    rows = [
        {"dm_id": channel.id, "participants": channel.participants, "created_at": each.created_at}
        for each in await lookup.bridge.query_all(channels.records())
        if lookup.me in (channel := Channel.parse(each)).participants and channel.id not in hidden
    ]
    return span.of(rows)


@group.command("open")
@click.option("--pubkey", required=True, multiple=True, metavar="MEMBER", help=MEMBER_HELP)
@connected
async def open_(lookup: Lookup, pubkey: tuple[str, ...]) -> object:
    """Open the direct message with these members, or find it again."""
    others = {await lookup.key_of(each) for each in pubkey} - {lookup.me}
    if not 0 < len(others) < dms.MAX_PARTICIPANTS:
        raise InvalidInput(f"Name 1 to {dms.MAX_PARTICIPANTS - 1} members besides yourself.")
    return await _opened(lookup, partial(dms.open_with, others))


@group.command()
@channel_option
@pubkey_option
@connected
async def add_member(lookup: Lookup, channel: str, pubkey: str) -> object:
    """Open the direct message that also has this member. The history stays behind."""
    command = partial(dms.extend, await lookup.channel_id(channel), [await lookup.key_of(pubkey)])
    return await _opened(lookup, command)


@group.command()
@channel_option
@connected
async def hide(lookup: Lookup, channel: str) -> object:
    """Hide a direct message until there is something new in it."""
    return await lookup.bridge.publish(dms.hide(await lookup.channel_id(channel)))


async def _hidden(lookup: Lookup) -> set[str]:
    """A relay's record lists one until it is opened again, even if someone has written in it."""
    record, hidden = await lookup.current(dms.hidden_by(lookup.me)), set()
    if record is None:
        return set()
    commands = await lookup.bridge.query_all(dms.hidings_by(lookup.me))
    hidings = {tags.channel_of(each): each for each in sorted(commands, key=tags.order_of)}
    for channel in dms.hidden_in(record):
        last = await lookup.newest(tags.channel_filter(channel, MESSAGE_KINDS, limit=1))
        if not last or tags.order_of(last[0]) < tags.order_of(hidings.get(channel, record)):
            hidden.add(channel)
    return hidden


async def _opened(lookup: Lookup, command: Callable[[], Template]) -> object:
    receipt = await lookup.bridge.publish(command())
    if receipt.is_repeat:  # Its answer was lost. Opening it once more only finds it.
        receipt = await lookup.bridge.publish(command())
    return output.receipt_with(receipt, dm_id=dms.channel_in(receipt.message))
