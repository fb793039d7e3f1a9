from collections.abc import Callable
from functools import partial

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import MEMBER_HELP, channel_option, connected, pubkey_option
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, dms
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.kinds import MESSAGE_KINDS

group = CommandGroup(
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
async def list_(queries: Queries, include_hidden: bool, paging: PageRequest) -> object:
    """List your direct messages, newest first."""
    hidden = set() if include_hidden else await _hidden_channels(queries)
    records = await queries.http.query_all(channels.records())
    records = [x for x in records if queries.me in Channel.parse(x).participants]
    created = await queries.creation_times(records)
    rows = [
        {"dm_id": dm.id, "participants": dm.participants, "created_at": created[dm.id]}
        for dm in sorted(map(Channel.parse, records), key=lambda dm: -created[dm.id])
        if dm.id not in hidden
    ]
    return paging.of(rows)


@group.command("open")
@click.option("--pubkey", required=True, multiple=True, metavar="MEMBER", help=MEMBER_HELP)
@connected
async def open_(queries: Queries, pubkey: tuple[str, ...]) -> object:
    """Open the direct message with these members, or find it again."""
    others = {await queries.key_of(each) for each in pubkey} - {queries.me}
    if not 0 < len(others) < dms.MAX_PARTICIPANTS:
        raise InvalidInput(f"Name 1 to {dms.MAX_PARTICIPANTS - 1} members besides yourself.")
    return await _publish_open(queries, partial(dms.open_with, others))


@group.command()
@channel_option
@pubkey_option
@connected
async def add_member(queries: Queries, channel: str, pubkey: str) -> object:
    """Open the direct message that also has this member. The history stays behind."""
    command = partial(dms.extend, await queries.channel_id(channel), [await queries.key_of(pubkey)])
    return await _publish_open(queries, command)


@group.command()
@channel_option
@connected
async def hide(queries: Queries, channel: str) -> object:
    """Hide a direct message until there is something new in it."""
    return await queries.http.publish(dms.hide(await queries.channel_id(channel)))


async def _hidden_channels(queries: Queries) -> set[str]:
    """A newer message unhides a DM, though the relay's record lists it until it is reopened."""
    record = await queries.current(dms.hidden_by(queries.me))
    if record is None:
        return set()
    commands = await queries.http.query_all(dms.hide_commands_by(queries.me))
    hidings = {tags.channel_of(each): each for each in sorted(commands, key=tags.order_of)}
    hidden = set()
    for channel in dms.hidden_in(record):
        last = await queries.newest(tags.channel_filter(channel, MESSAGE_KINDS, limit=1))
        if not last or tags.order_of(last[0]) < tags.order_of(hidings.get(channel, record)):
            hidden.add(channel)
    return hidden


async def _publish_open(queries: Queries, command: Callable[[], Template]) -> object:
    receipt = await queries.http.publish(command())
    if receipt.is_repeat:  # The first response, with the id, was lost. Asking again is safe.
        receipt = await queries.http.publish(command())
    return output.receipt_with(receipt, dm_id=dms.channel_in(receipt.message))
