"""`buzz messages`."""

from dataclasses import replace
from typing import Any

import click

from buzz_agents.cli import call
from buzz_agents.cli.call import channel_option, connected, event_option, limit_option
from buzz_core.client.lookup import Lookup
from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.nostr import Event, Filter, parse_public_key
from buzz_core.protocol import diffs, messages, reactions, tags
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.messages import Message

_content_option = click.option("--content", required=True, help="Markdown, or - to read stdin.")
_reply_option = click.option("--reply-to", metavar="EVENT", help="The message to answer.")
_since_option = click.option("--since", type=click.IntRange(0, 2**53), help="Unix seconds.")

group = click.Group("messages", help="Post, read, change and search messages.")


@group.command()
@channel_option
@_content_option
@_reply_option
@click.option("--mention", multiple=True, metavar="KEY", help="Notify a member; @Name also does.")
@click.option("--broadcast", is_flag=True, help="Show a reply on the timeline too.")
@click.option("--kind", type=int, help="45001 for a forum post. A reply to one is 45003.")
@connected
async def send(
    lookup: Lookup, channel: str, content: str, mention: tuple[str, ...], **options: Any
) -> object:
    """Post a message."""
    keys = [call.public_key(key) for key in mention]
    text = call.text_or_stdin(content)
    receipt, mentioned = await lookup.send(channel, text, mention=keys, **options)
    return call.receipt_with(receipt, mention_pubkeys=mentioned)


@group.command()
@channel_option
@click.option("--diff", required=True, help="A unified diff, or - to read stdin.")
@click.option("--repo", required=True, metavar="URL")
@click.option("--commit", required=True)
@click.option("--file")
@click.option("--parent-commit")
@click.option("--source-branch")
@click.option("--target-branch")
@click.option("--pr", type=click.IntRange(1))
@click.option("--lang")
@click.option("--description")
@_reply_option
@connected
async def send_diff(
    lookup: Lookup, channel: str, diff: str, reply_to: str | None, **origin: Any
) -> object:
    """Post a code diff."""
    thread = await lookup.thread_answering(reply_to)
    channel = await lookup.channel_id(channel)
    post = diffs.post(channel, call.text_or_stdin(diff), diffs.Origin(**origin), thread)
    return await lookup.bridge.publish(post)


@group.command()
@event_option
@_content_option
@connected
async def edit(lookup: Lookup, event: str, content: str) -> object:
    """Replace the text of your message."""
    target = await _message(lookup, event)
    change = messages.edit(target.channel, target.id, call.text_or_stdin(content))
    return await lookup.bridge.publish(change)


@group.command()
@event_option
@connected
async def delete(lookup: Lookup, event: str) -> object:
    """Delete your message or, as an admin, anyone's."""
    target = await _message(lookup, event)
    return await lookup.bridge.publish(messages.moderate(target.channel, target.id))


@group.command()
@event_option
@click.option("--direction", required=True, type=click.Choice(["up", "down"]))
@connected
async def vote(lookup: Lookup, event: str, direction: str) -> object:
    """Vote on a forum post or comment."""
    target = await _message(lookup, event)
    ballot = reactions.vote(target.channel, target.id, up=direction == "up")
    return await lookup.bridge.publish(ballot)


@group.command()
@channel_option
@limit_option(50, 200)
@click.option("--before", type=click.IntRange(0, 2**53), help="Unix seconds.")
@_since_option
@click.option("--kinds", help="Event kinds, separated by commas.")
@connected
async def get(
    lookup: Lookup,
    channel: str,
    limit: int,
    before: int | None,
    since: int | None,
    kinds: str | None,
) -> object:
    """List a channel's newest messages, oldest first."""
    wanted = tags.channel_filter(await lookup.channel_id(channel), _kinds(kinds), limit)
    return call.event_rows(await lookup.newest(replace(wanted, since=since, until=before)))


@group.command()
@channel_option
@event_option
@limit_option(100, 500)
@click.option("--depth-limit", type=click.IntRange(0), help="Leave out replies nested deeper.")
@connected
async def thread(
    lookup: Lookup, channel: str, event: str, limit: int, depth_limit: int | None
) -> object:
    """List the thread that a message is in, root first."""
    root = (await _message(lookup, event)).root
    events = await lookup.thread(await lookup.channel_id(channel), root, limit)
    return call.event_rows(events if depth_limit is None else _shallow(events, depth_limit))


@group.command()
@click.option("--query", help="Words to find. Case and accents do not matter.")
@click.option("--author", help="A key, or a name that only one member has.")
@_since_option
@limit_option(20, 100)
@connected
async def search(
    lookup: Lookup, query: str | None, author: str | None, since: int | None, limit: int
) -> object:
    """Find messages in every channel that you can read."""
    if not (query or author):
        raise InvalidInput("Give --query, --author or both.")
    authors = [await _member_key(lookup, author)] if author else None
    wanted = Filter(kinds=MESSAGE_KINDS, authors=authors, since=since, limit=limit, search=query)
    return call.event_rows(await lookup.bridge.query(wanted))


async def _message(lookup: Lookup, event_id: str) -> Message:
    event = await lookup.event(event_id)
    if event.kind not in MESSAGE_KINDS:
        raise InvalidInput(f"{event.id} is not a message. Copy an id from `buzz messages get`.")
    return Message.parse(event)


async def _member_key(lookup: Lookup, name_or_key: str) -> str:
    try:
        return parse_public_key(name_or_key)
    except InvalidKey:
        name = name_or_key.lstrip("@").casefold()
    keys = [profile.key for profile in await lookup.profiles() if profile.name.casefold() == name]
    if not keys:
        raise NotFound("Nobody has that name. Check it, or give their key.")
    if len(keys) > 1:
        raise InvalidInput(f"{len(keys)} members have that name. Use a key: {' or '.join(keys)}")
    return keys[0]


def _kinds(listed: str | None) -> list[int]:
    try:
        return [int(kind) for kind in listed.split(",")] if listed else list(MESSAGE_KINDS)
    except ValueError:
        raise InvalidInput("--kinds takes numbers separated by commas, like 9,45001.") from None


def _shallow(events: list[Event], depth_limit: int) -> list[Event]:
    parents = {event.id: reply.parent for event in events if (reply := Message.parse(event).thread)}

    def depth(event_id: str) -> int:
        return 1 + depth(parents[event_id]) if event_id in parents else 0

    return [event for event in events if depth(event.id) <= depth_limit]
