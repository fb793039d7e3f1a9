"""Post a repository's activity in its channel, with one thread for each ticket.

The posts are plain messages, so every client shows, finds and counts them with no more work.
"""

import re

from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.repos import Repo
from buzz_core.protocol.git.tickets import Ticket
from buzz_core.protocol.kinds import TICKET_KINDS, Kind
from buzz_core.protocol.people.profiles import Profile
from relay.effects import content
from relay.state import ChannelState
from relay.store import Scope, ScopedQuery
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext

_EXCERPT_CHARACTERS = 400
_MAX_POSTS_DELETED = 500
_MARKDOWN = re.compile(r"[\\`*\[\]<>~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


def post_repo_added(repo: Repo, channel: ChannelState, event: Event, write: WriteContext) -> None:
    heading = f"{_author_name(event, write)} added the repository **{_escaped(repo.id)}**"
    text = "\n".join([heading, *_quoted(repo.description), repo.name.link])
    _post(text, event, channel, None, write)


def post_ticket_activity(context: EventContext, write: WriteContext) -> None:
    event = context.event
    channel = context.permissions.channel if context.permissions else None
    opening = event if event.kind in TICKET_KINDS else context.target and context.target.event
    if not (channel and opening and opening.kind in TICKET_KINDS):
        return
    ticket = Ticket.parse(opening)
    earlier = _post_about(ticket.id, channel.info.id, write)
    if ticket.follows and not earlier:
        earlier = _post_about(ticket.follows, channel.info.id, write)
    thread = Thread.under(Thread.answering(earlier[0]).root) if earlier else None
    action = _escaped(tickets.describe_action(event, ticket))
    lines = [f"{_author_name(event, write)} {action}: **{_escaped(ticket.title)}**"]
    if event.kind != Kind.PATCH:
        lines += _quoted(event.content)
    if event is opening or not thread:
        lines.append(ticket.link)
    _post("\n".join(lines), event, channel, thread, write)


def delete_posts_about(
    event: Event, place: str, channel: ChannelState, write: WriteContext
) -> None:
    """Delete the posts about an event. Every post about a ticket has its title, so all go."""
    ids = [event.id]
    if event.kind in TICKET_KINDS:
        scope = Scope([place], write.relay_key)
        for wanted in tickets.history_of(event.id):
            found = write.store.query(ScopedQuery(wanted, scope), _MAX_POSTS_DELETED)
            ids += (Event.from_json(each).id for each in found)
    for id_ in ids:
        for message in _post_about(id_, channel.info.id, write):
            # A client that holds the message learns of its end only from a deletion.
            content.delete_relays_post(message, channel.info.id, write)


def _post(
    text: str, event: Event, channel: ChannelState, thread: Thread | None, write: WriteContext
) -> None:
    mentioned = [
        key
        for key in tags.people_of(event)[: messages.MAX_MENTIONS]
        if key in channel.members and key != event.pubkey
        if event.kind in tickets.ADDRESSING_KINDS or not write.store.owner_of(key)
    ]
    write.ensure_relay_profile()
    kind = messages.kind_for(thread, in_forum=channel.info.is_forum)
    message = messages.post(channel.info.id, text, thread=thread, mentions=mentioned, kind=kind)
    context = content.store_as_relay(tickets.as_channel_post_for(message, event), write)
    searched = f"{text.partition('buzz://')[0]} {event.content}"
    write.store.events.index_text(context.stored_event(), searched)


def _post_about(id_: str, channel: str, write: WriteContext) -> list[Event]:
    wanted = tickets.channel_posts_for(id_, write.relay_key, *write.store.posting_keys())
    query = ScopedQuery(wanted, Scope([channel], write.relay_key))
    return [*map(Event.from_json, write.store.query(query, 1))]


def _author_name(event: Event, write: WriteContext) -> str:
    record = write.store.event_in_slot(Kind.PROFILE, event.pubkey, "")
    return _escaped((Profile.parse(record.event) if record else Profile.unknown(event.pubkey)).name)


def _quoted(text: str) -> list[str]:
    """Quote an excerpt. The blank line ends the quotation before the relay's own link."""
    words = " ".join(text[: 2 * _EXCERPT_CHARACTERS].split()).replace("buzz://", "buzz:/\u200b/")
    excerpt = words if len(words) <= _EXCERPT_CHARACTERS else f"{words[:_EXCERPT_CHARACTERS]}…"
    return [f"> {excerpt}", ""] if excerpt else []


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text.replace("buzz://", "buzz:/\u200b/"))
