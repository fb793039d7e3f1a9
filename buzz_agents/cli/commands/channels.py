import os
from collections.abc import Callable, Mapping
from pathlib import Path

import click

from buzz_agents.cli.channel_templates import applying, store
from buzz_agents.cli.channel_templates.store import ChannelTemplate
from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import PATH, channel_option, connected, pubkey_option
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel, ChannelChanges, Visibility
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import AddPolicy, Role
from buzz_core.text import one_line

_ALLOWED_POLICIES = "BUZZ_ACP_ALLOWED_CHANNEL_ADD_POLICIES"
_PRINTED = {Visibility.OPEN: "public", Visibility.PRIVATE: "private"}
"""Buzz's JSON has a different word from its flags."""
_VISIBILITY = click.Choice([visibility.value for visibility in Visibility])
_ttl_option = click.option(
    "--ttl", type=click.IntRange(1, 10**9 - 1), help="Archive it after this many idle seconds."
)

group = CommandGroup(
    "channels",
    "Find, create and manage channels and their members.",
    """
    list --member
    get --channel release
    search --query rel
    create --name release --type stream --visibility private
    create --name release-2-5 --template Release --templates-file templates.json
    update --channel release --description 'Shipping 2.4'
    topic --channel release --topic 'Ship on Friday'
    purpose --channel release --purpose 'Plan each release'
    members --channel release
    add-member --channel release --pubkey Scout --role bot
    remove-member --channel release --pubkey Scout
    set-add-policy --policy owner_only
    join --channel release
    leave --channel release
    archive --channel release
    unarchive --channel release
    delete --channel release
    """,
)


@group.command("list")
@click.option("--visibility", type=_VISIBILITY)
@click.option("--member", is_flag=True, help="Only the channels that you are in.")
@paged(500, 10_000)
@connected
async def list_(
    queries: Queries, visibility: str | None, member: bool, paging: PageRequest
) -> object:
    """List the channels that you can see."""
    records = await queries.http.query_all(channels.records())
    if member:
        rosters = await queries.http.query_all(members.memberships_of(queries.me))
        mine = set(map(channels.id_of_record, rosters))
        records = [record for record in records if channels.id_of_record(record) in mine]
    shown = (each for each in records if visibility in (None, Channel.parse(each).visibility))
    created = await queries.creation_times(records)
    return paging.of([_row(record, created) for record in shown])


@group.command()
@channel_option
@connected
async def get(queries: Queries, channel: str) -> object:
    """Show one channel, or null."""
    records = await queries.http.query(channels.records(await queries.channel_id(channel)))
    created = await queries.creation_times(records)
    return _row(records[0], created) | {"pubkey": records[0].pubkey} if records else None


@group.command()
@click.option("--query", required=True, help="Part of a name, in any case.")
@click.option("--exact", is_flag=True, help="Match the whole name.")
@click.option("--include-archived", is_flag=True)
@paged(500, 10_000)
@connected
async def search(
    queries: Queries, query: str, exact: bool, include_archived: bool, paging: PageRequest
) -> object:
    """Find channels by name."""
    wanted = " ".join(query.strip().lstrip("#").split()).casefold()
    if not wanted:
        raise InvalidInput("--query is empty. Give part of a name, or use `buzz channels list`.")
    visible = map(Channel.parse, await queries.http.query_all(channels.records()))
    rows = [
        {
            "channel_id": channel.id,
            "name": channel.name,
            "channel_type": channel.type,
            "visibility": channel.visibility if output.is_table() else _PRINTED[channel.visibility],
            "archived": channel.archived,
            "about": channel.about or None,
            "topic": channel.topic or None,
            "purpose": channel.purpose or None,
        }
        for channel in sorted(visible, key=lambda each: (each.name, each.id))
        if (wanted == channel.name.casefold() if exact else wanted in channel.name.casefold())
        and (include_archived or not channel.archived)
    ]
    return paging.of(rows)


@group.command()
@click.option("--name", required=True)
@click.option("--type", "type_", type=click.Choice(["stream", "forum"]), help="Default: stream.")
@click.option("--visibility", type=_VISIBILITY, help="Default: open.")
@click.option("--description")
@_ttl_option
@click.option("--template", metavar="NAME", help="Take settings, a canvas and agents from it.")
@click.option("--templates-file", type=PATH, help="Default: the one of Buzz's desktop app.")
@connected
async def create(
    queries: Queries,
    name: str,
    type_: str | None,
    visibility: str | None,
    description: str | None,
    ttl: int | None,
    template: str | None,
    templates_file: Path | None,
) -> object:
    """Create a channel, with you as its owner."""
    if templates_file and template is None:
        raise InvalidInput("--templates-file only says where to look. Give --template too.")
    base = ChannelTemplate("") if template is None else store.find(template, templates_file)
    visible = map(Channel.parse, await queries.http.query_all(channels.records()))
    if any(not other.archived for other in channels.named(name, visible)):
        raise channels.name_taken(name)
    channel = Channel(
        channels.new_id(),
        name,
        type_ or base.channel_type,
        Visibility(visibility or base.visibility),
        (base.description or "") if description is None else description,
        ttl=ttl or 0,
    )
    if template is not None:
        return await applying.create(queries, channel, base)
    return output.receipt_with(await queries.http.publish(channel.create()), channel_id=channel.id)


@group.command()
@channel_option
@click.option("--name")
@click.option("--description")
@click.option("--visibility", type=_VISIBILITY, help="Opening it shows its history to everyone.")
@_ttl_option
@click.option("--no-ttl", is_flag=True, help="Never archive it for being idle.")
@connected
async def update(
    queries: Queries,
    channel: str,
    name: str | None,
    description: str | None,
    visibility: str | None,
    ttl: int | None,
    no_ttl: bool,
) -> object:
    """Change a channel's name, description, visibility or lifetime."""
    if ttl and no_ttl:
        raise InvalidInput("Give --ttl or --no-ttl, not both.")
    changes = ChannelChanges(
        name=name,
        about=description,
        visibility=Visibility(visibility) if visibility else None,
        ttl=0 if no_ttl else ttl,
    )
    if changes == ChannelChanges():
        raise InvalidInput("Give --name, --description, --visibility, --ttl or --no-ttl.")
    return await _publish(queries, channel, changes.command)


@group.command()
@channel_option
@click.option("--topic", "text", required=True)
@connected
async def topic(queries: Queries, channel: str, text: str) -> object:
    """Set what the channel is on now."""
    return await _publish(queries, channel, ChannelChanges(topic=text).command)


@group.command()
@channel_option
@click.option("--purpose", "text", required=True)
@connected
async def purpose(queries: Queries, channel: str, text: str) -> object:
    """Set what the channel is for."""
    return await _publish(queries, channel, ChannelChanges(purpose=text).command)


@group.command("members")
@channel_option
@connected
async def list_members(queries: Queries, channel: str) -> object:
    """List the members and their roles."""
    roster = await queries.members(await queries.channel_id(channel))
    return [{"pubkey": key, "role": role} for key, role in roster.items()]


@group.command()
@channel_option
@pubkey_option
@click.option("--role", type=click.Choice([role.value for role in Role]))
@connected
async def add_member(queries: Queries, channel: str, pubkey: str, role: str | None) -> object:
    """Add a member, or change their role."""
    key = await queries.key_of(pubkey)
    given = Role(role) if role else None
    return await _publish(queries, channel, lambda id_: members.add(id_, key, given))


@group.command()
@channel_option
@pubkey_option
@connected
async def remove_member(queries: Queries, channel: str, pubkey: str) -> object:
    """Remove a member."""
    channel = await queries.channel_id(channel)
    key = await queries.key_of(pubkey, among=await queries.members(channel))
    return await queries.http.publish(members.remove(channel, key))


@group.command()
@click.option("--policy", required=True, type=click.Choice([policy.value for policy in AddPolicy]))
@connected
async def set_add_policy(queries: Queries, policy: str) -> object:
    """Say who may add you to channels."""
    allowed = os.environ.get(_ALLOWED_POLICIES, "").replace(",", " ").split()
    if allowed and policy not in allowed:
        raise InvalidInput(f"{_ALLOWED_POLICIES} allows only {one_line(' or '.join(allowed))}.")
    previous = await queries.current(members.add_policy_record(queries.me))
    return await queries.http.publish(members.set_add_policy(AddPolicy(policy), previous))


def _add_plain_command(name: str, help_: str, build: Callable[[str], Template]) -> None:
    @group.command(name, help=help_)
    @channel_option
    @connected
    async def command(queries: Queries, channel: str) -> object:
        return await _publish(queries, channel, build)


_add_plain_command("join", "Join an open channel.", members.join)
_add_plain_command("leave", "Leave a channel.", members.leave)
_add_plain_command("archive", "Make a channel read-only.", ChannelChanges(archived=True).command)
_add_plain_command(
    "unarchive", "Reopen an archived channel.", ChannelChanges(archived=False).command
)
_add_plain_command("delete", "Delete a channel that you own.", channels.delete)


async def _publish(queries: Queries, channel: str, build: Callable[[str], Template]) -> object:
    return await queries.http.publish(build(await queries.channel_id(channel)))


def _row(record: Event, created: Mapping[str, int]) -> dict[str, object]:
    channel = Channel.parse(record)
    row: dict[str, object] = {"channel_id": channel.id, "name": channel.name}
    if not output.is_compact():
        row |= {"description": channel.about, "created_at": created[channel.id]}
    if channel.participants and output.is_table():
        row["participants"] = channel.participants
    return row
