"""`buzz channels`."""

from collections.abc import Callable

import click

from buzz_agents.cli import call
from buzz_agents.cli.call import channel_option, connected, limit_option
from buzz_core.client.lookup import Lookup
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.protocol import channels, members
from buzz_core.protocol.channels import Changes, Channel, Visibility
from buzz_core.protocol.members import AddPolicy, Role

_VISIBILITY = click.Choice([visibility.value for visibility in Visibility])
_pubkey_option = click.option("--pubkey", required=True, metavar="KEY", help="Hex or npub.")
_ttl_option = click.option(
    "--ttl", type=click.IntRange(1, 10**9 - 1), help="Archive it after this many idle seconds."
)

group = click.Group("channels", help="Find, create and manage channels and their members.")


@group.command("list")
@click.option("--visibility", type=_VISIBILITY)
@click.option("--member", is_flag=True, help="Only the channels that you are in.")
@limit_option(500, 10_000)
@connected
async def list_(lookup: Lookup, visibility: str | None, member: bool, limit: int) -> object:
    """List the channels that you can see."""
    records = await lookup.bridge.query_all(channels.records())
    if member:
        rosters = await lookup.bridge.query_all(members.memberships_of(lookup.bridge.identity.key))
        mine = set(map(channels.id_of_record, rosters))
        records = [record for record in records if channels.id_of_record(record) in mine]
    shown = (each for each in records if visibility in (None, Channel.parse(each).visibility))
    return [_row(record) for record in shown][:limit]


@group.command()
@channel_option
@connected
async def get(lookup: Lookup, channel: str) -> object:
    """Show one channel, or null."""
    records = await lookup.bridge.query(channels.records(await lookup.channel_id(channel)))
    return _row(records[0]) | {"pubkey": records[0].pubkey} if records else None


@group.command()
@click.option("--query", required=True, help="Part of a name, in any case.")
@click.option("--exact", is_flag=True, help="Match the whole name.")
@click.option("--include-archived", is_flag=True)
@limit_option(500, 10_000)
@connected
async def search(
    lookup: Lookup, query: str, exact: bool, include_archived: bool, limit: int
) -> object:
    """Find channels by name."""
    wanted = channels.clean_name(query).casefold()
    return [
        {
            "channel_id": channel.id,
            "name": channel.name,
            "channel_type": channel.type,
            "visibility": channel.visibility,
            "archived": channel.archived,
            "about": channel.about or None,
            "topic": channel.topic or None,
            "purpose": channel.purpose or None,
        }
        for channel in map(Channel.parse, await lookup.bridge.query_all(channels.records()))
        if (wanted == channel.name.casefold() if exact else wanted in channel.name.casefold())
        and (include_archived or not channel.archived)
    ][:limit]


@group.command()
@click.option("--name", required=True)
@click.option("--type", "type_", type=click.Choice(["stream", "forum"]), default="stream")
@click.option("--visibility", type=_VISIBILITY, default=Visibility.OPEN.value)
@click.option("--description", default="")
@_ttl_option
@connected
async def create(
    lookup: Lookup, name: str, type_: str, visibility: str, description: str, ttl: int | None
) -> object:
    """Create a channel, with you as its owner."""
    visible = map(Channel.parse, await lookup.bridge.query_all(channels.records()))
    if any(not other.archived for other in channels.named(name, visible)):
        raise channels.name_taken(name)
    channel = Channel(
        channels.new_id(), name, type_, Visibility(visibility), description, ttl=ttl or 0
    )
    return call.receipt_with(await lookup.bridge.publish(channel.create()), channel_id=channel.id)


@group.command()
@channel_option
@click.option("--name")
@click.option("--description")
@_ttl_option
@click.option("--no-ttl", is_flag=True, help="Never archive it for being idle.")
@connected
async def update(
    lookup: Lookup,
    channel: str,
    name: str | None,
    description: str | None,
    ttl: int | None,
    no_ttl: bool,
) -> object:
    """Change a channel's name, description or lifetime."""
    changes = Changes(name=name, about=description, ttl=0 if no_ttl else ttl)
    if changes == Changes():
        raise InvalidInput("Give --name, --description, --ttl or --no-ttl.")
    return await _publish(lookup, channel, changes.command)


@group.command()
@channel_option
@click.option("--topic", "text", required=True)
@connected
async def topic(lookup: Lookup, channel: str, text: str) -> object:
    """Set what the channel is on now."""
    return await _publish(lookup, channel, Changes(topic=text).command)


@group.command()
@channel_option
@click.option("--purpose", "text", required=True)
@connected
async def purpose(lookup: Lookup, channel: str, text: str) -> object:
    """Set what the channel is for."""
    return await _publish(lookup, channel, Changes(purpose=text).command)


@group.command("members")
@channel_option
@connected
async def list_members(lookup: Lookup, channel: str) -> object:
    """List the members and their roles."""
    roster = await lookup.members(await lookup.channel_id(channel))
    return [{"pubkey": key, "role": role} for key, role in roster.items()]


@group.command()
@channel_option
@_pubkey_option
@click.option("--role", type=click.Choice([role.value for role in Role]))
@connected
async def add_member(lookup: Lookup, channel: str, pubkey: str, role: str | None) -> object:
    """Add a member, or change their role."""
    key, given = call.public_key(pubkey), Role(role) if role else None
    return await _publish(lookup, channel, lambda id_: members.add(id_, key, given))


@group.command()
@channel_option
@_pubkey_option
@connected
async def remove_member(lookup: Lookup, channel: str, pubkey: str) -> object:
    """Remove a member."""
    key = call.public_key(pubkey)
    return await _publish(lookup, channel, lambda id_: members.remove(id_, key))


@group.command()
@click.option("--policy", required=True, type=click.Choice([policy.value for policy in AddPolicy]))
@connected
async def set_add_policy(lookup: Lookup, policy: str) -> object:
    """Say who may add you to channels."""
    previous = await lookup.bridge.query(members.add_policy_record(lookup.bridge.identity.key))
    record = members.set_add_policy(AddPolicy(policy))
    return await lookup.bridge.publish(
        record.replacing(previous[0].created_at if previous else None)
    )


def _add_plain_command(name: str, help_: str, build: Callable[[str], Template]) -> None:
    @group.command(name, help=help_)
    @channel_option
    @connected
    async def command(lookup: Lookup, channel: str) -> object:
        return await _publish(lookup, channel, build)


_add_plain_command("join", "Join an open channel.", members.join)
_add_plain_command("leave", "Leave a channel.", members.leave)
_add_plain_command("archive", "Make a channel read-only.", Changes(archived=True).command)
_add_plain_command("unarchive", "Reopen an archived channel.", Changes(archived=False).command)
_add_plain_command("delete", "Delete a channel that you own.", channels.delete)


async def _publish(lookup: Lookup, channel: str, build: Callable[[str], Template]) -> object:
    return await lookup.bridge.publish(build(await lookup.channel_id(channel)))


def _row(record: Event) -> dict[str, object]:
    channel = Channel.parse(record)
    details = {"description": channel.about, "created_at": record.created_at}
    return {
        "channel_id": channel.id,
        "name": channel.name,
        **({} if call.is_compact() else details),
    }
