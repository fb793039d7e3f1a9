from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

import click

from buzz_agents.cli.common import context, inputs, output
from buzz_agents.cli.common.context import channel_option, connected, event_option
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_agents.cli.common.streams import OutputPipeClosed
from buzz_core.client.api import transfers
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import media, messages, reactions
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind

_content_option = click.option("--content", required=True, help="Markdown, or - to read stdin.")
_reply_option = click.option("--reply-to", metavar="EVENT", help="The message to answer.")
_kinds_option = click.option("--kinds", help="Event kinds, separated by commas.")

group = CommandGroup(
    "messages",
    "Post, read, change and search messages.",
    """
    send --channel general --content 'Deployed **2.4**, @Ada'
    send --channel general --reply-to EVENT_ID --file log.txt --content - < why.md
    send-diff --channel general --repo https://example.com/app --commit 1a2b3c4 --diff -
    edit --event EVENT_ID --content 'Deployed **2.5**'
    delete --event EVENT_ID
    delete --event EVENT_ID --reason-code spam --public-reason 'No adverts here'
    vote --event EVENT_ID --direction up
    get --channel general --limit 10
    thread --channel general --event EVENT_ID
    thread --link 'buzz://message?channel=…'
    search --query 'lock file' --author Scout
    watch --channel general | jq -r .content
    """,
)


@group.command()
@channel_option
@_content_option
@_reply_option
@click.option("--mention", multiple=True, metavar="MEMBER", help="Notify; @Name also does.")
@click.option("--file", multiple=True, type=context.PATH, help="Attach a file.")
@click.option("--broadcast", is_flag=True, help="Show a reply on the timeline too.")
@click.option("--kind", type=int, help="9, 45001 (forum post) or 45003. Default: by the channel.")
@connected
async def send(
    queries: Queries, channel: str, content: str, file: tuple[Path, ...], **options: Any
) -> object:
    """Post a message."""
    text = inputs.text_or_stdin(content)
    channel = await queries.channel_id(channel)
    files = [await transfers.upload(queries.http, path) for path in file]
    receipt, mentioned = await queries.send(channel, text, files=files, **options)
    return output.receipt_with(receipt, mention_pubkeys=mentioned)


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
    queries: Queries, channel: str, diff: str, reply_to: str | None, **origin: Any
) -> object:
    """Post a code diff."""
    from buzz_core.protocol.chat import diffs  # Late: `send` does not wait for it.

    thread = await queries.thread_answering(reply_to)
    channel = await queries.channel_id(channel)
    post = diffs.post(channel, inputs.text_or_stdin(diff), diffs.DiffSource(**origin), thread)
    return await queries.http.publish(post)


@group.command()
@event_option
@_content_option
@connected
async def edit(queries: Queries, event: str, content: str) -> object:
    """Replace the text of your message, or of your agent's. Its files stay."""
    original = await _message_event(queries, event)
    earlier = await queries.edits_of([original])
    target = Message.parse(original).after(earlier[-1]) if earlier else Message.parse(original)
    text = media.with_links(inputs.text_or_stdin(content), target.files)
    template = messages.edit(target.channel, target.id, text, target.files, earlier)
    return await queries.http.publish(template)


@group.command()
@event_option
@click.option("--action-id", type=click.UUID, help="The entry in the log of moderation.")
@click.option("--reason-code", help="A short code, such as spam.")
@click.option("--public-reason", help="Why, for all in the channel. Only an admin can give one.")
@connected
async def delete(
    queries: Queries, event: str, action_id: UUID | None, **reasons: str | None
) -> object:
    """Delete your message, your agent's or, as an admin, anyone's."""
    target = await _message(queries, event)
    why = tags.optional(action_id=None if action_id is None else str(action_id), **reasons)
    return await queries.http.publish(messages.moderate(target.channel, target.id).with_tags(*why))


@group.command()
@event_option
@click.option("--direction", required=True, type=click.Choice(["up", "down"]))
@connected
async def vote(queries: Queries, event: str, direction: str) -> object:
    """Vote on a forum post or comment."""
    target = await _message(queries, event)
    ballot = reactions.vote(target.channel, target.id, up=direction == "up")
    return await queries.http.publish(ballot)


@group.command()
@channel_option
@paged(50, 200)
@click.option("--before", type=context.SECONDS, help="Unix seconds.")
@context.since_option
@_kinds_option
@connected
async def get(
    queries: Queries,
    channel: str,
    paging: PageRequest,
    before: int | None,
    since: int | None,
    kinds: str | None,
) -> object:
    """List a channel's newest messages, oldest first."""
    wanted = tags.channel_filter(await queries.channel_id(channel), _kinds(kinds, queries))
    events, cursor = await paging.events(queries, replace(wanted, since=since, until=before))
    return await output.event_page(queries, events[::-1], cursor)


@group.command()
@click.option("--channel", help=context.CHANNEL_HELP, shell_complete=context.complete_channel)
@click.option("--event", help="An event's id.")
@click.option("--link", metavar="URL", help="A buzz:// link to a message, in place of those two.")
@paged(100, 500)
@click.option("--depth-limit", type=click.IntRange(0), help="Leave out replies nested deeper.")
@connected
async def thread(
    queries: Queries,
    channel: str | None,
    event: str | None,
    link: str | None,
    paging: PageRequest,
    depth_limit: int | None,
) -> object:
    """List the thread that a message is in: its root, and then its newest replies."""
    if link is not None and channel is None and event is None:
        channel, event = _linked_message(link)
    elif link is not None or channel is None or event is None:
        raise InvalidInput("Give --channel and --event, or only --link.")
    message = await _message(queries, event)
    if message.channel != await queries.channel_id(channel):
        raise InvalidInput(
            f"That message is in another channel. Give --channel {message.channel} and --event."
        )
    replies = messages.replies_to(message.channel, message.root)
    if depth_limit is not None:
        replies = replace(
            replies, ids=_ids_within_depth(await queries.http.query_all(replies), depth_limit)
        )
    events, cursor = await paging.events(queries, replies) if replies.ids != [] else ([], None)
    root = [] if paging.cursor else await queries.http.query(messages.by_id(message.root))
    root = [each for each in root if each.kind != Kind.WORKFLOW]  # Its calls may hold tokens.
    return await output.event_page(queries, root + messages.in_reading_order(events), cursor)


@group.command()
@click.option("--query", help="Words to find. Case and accents do not matter.")
@click.option("--author", help="A key, or a name that only one member has.")
@context.since_option
@paged(20, 100)
@connected
async def search(
    queries: Queries, query: str | None, author: str | None, since: int | None, paging: PageRequest
) -> object:
    """Find messages in every channel that you can read.

    What agents did in their tasks is no message: `buzz --as-me tasks list --search` finds that.
    """
    if not (query or author):
        raise InvalidInput("Give --query, --author or both.")
    authors = [await queries.key_of(author)] if author else None
    wanted = Filter(kinds=MESSAGE_KINDS, authors=authors, since=since)
    # As edited, since the words may be only in an edit.
    page = partial(output.event_page, queries, as_edited=True, names_channels=True)
    if not query:
        return await page(*await paging.events(queries, wanted))
    from buzz_core.protocol.chat import views  # Late: `send` does not wait for it.

    # By relevance, so a page has a number and not a place in time.
    wanted = replace(wanted, search=query, limit=paging.limit)
    number = paging.offset or 1
    events = await queries.http.query(views.search_page(wanted, number))
    beyond = views.search_page(replace(wanted, limit=1), number * paging.limit + 1)
    has_more = len(events) == paging.limit and {*await queries.http.query(beyond)} - {*events}
    return await page(events, str(number + 1) if has_more else None)


@group.command()
@click.option(
    "--channel",
    multiple=True,
    help=f"{context.CHANNEL_HELP} Default: all of yours.",
    shell_complete=context.complete_channel,
)
@click.option("--since", type=context.SECONDS, help="Begin with what was posted from then on.")
@_kinds_option
@connected
async def watch(
    queries: Queries, channel: tuple[str, ...], since: int | None, kinds: str | None
) -> object:
    """Print messages as they come, one JSON object a line, through any reconnection."""
    # Late: `send` must not import the WebSocket client and the cache.
    from buzz_agents.cli.common import watch_output

    since = await queries.http.now() if since is None else since
    only = [await queries.channel_id(each) for each in channel]
    with suppress(OutputPipeClosed):  # That is how a pipeline ends it.
        await watch_output.print_forever(queries, only, _kinds(kinds, queries), since)
    return output.SILENT


def _linked_message(text: str) -> tuple[str, str]:
    from buzz_core.protocol.chat.links import MessageLink  # Late: `send` does not wait for it.

    match MessageLink.all_in(text):
        case [MessageLink(channel, str(event))]:
            return channel, event
    raise InvalidInput(
        "That is no whole link to one message. Put it in quotes, since a shell cuts it at &."
    )


async def _message(queries: Queries, event_id: str) -> Message:
    return Message.parse(await _message_event(queries, event_id))


async def _message_event(queries: Queries, event_id: str) -> Event:
    event = await queries.event(event_id)
    if event.kind not in MESSAGE_KINDS:
        raise InvalidInput(f"{event.id} is not a message. Copy an id from `buzz messages get`.")
    return event


def _kinds(listed: str | None, queries: Queries) -> list[int]:
    try:
        kinds: list[int] = (
            [int(kind) for kind in listed.split(",")] if listed else list(MESSAGE_KINDS)
        )
    except ValueError:
        raise InvalidInput("--kinds takes numbers separated by commas, like 9,45001.") from None
    if Kind.WORKFLOW in kinds and queries.http.identity.attestation:  # Calls may hold tokens.
        raise InvalidInput("An agent reads workflows with `buzz workflows list`.")
    return kinds


def _ids_within_depth(events: list[Event], depth_limit: int) -> list[str]:
    parents = {event.id: reply.parent for event in events if (reply := Message.parse(event).thread)}

    def depth(event_id: str) -> int:
        return 1 + depth(parents[event_id]) if event_id in parents else 0

    return [event.id for event in events if depth(event.id) <= depth_limit]
