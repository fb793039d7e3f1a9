"""Post a repository's activity in its channel, with one thread for each ticket.

The posts are plain messages, so every client shows, finds and counts them with no more work.
"""

import re

from buzz_core.nostr import Event
from buzz_core.protocol import messages, tags, tickets
from buzz_core.protocol.kinds import TICKET_KINDS, Kind
from buzz_core.protocol.messages import Thread
from buzz_core.protocol.profiles import Profile
from buzz_core.protocol.repos import Repo
from buzz_core.protocol.tickets import Ticket
from relay.effects import content
from relay.effects.write_context import WriteContext
from relay.state import ChannelState
from relay.store import Scope, ScopedQuery
from relay.write.event_context import EventContext

_EXCERPT_CHARACTERS = 400
_MOST_TAKEN_BACK = 500
_MARKDOWN = re.compile(r"[\\`*\[\]<>~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


def tell_of_repo(repo: Repo, channel: ChannelState, event: Event, change: WriteContext) -> None:
    heading = f"{_who(event, change)} added the repository **{_plain(repo.id)}**"
    text = "\n".join([heading, *_quoted(repo.description), repo.name.link])
    _post(text, event, channel, None, change)


def tell_of_ticket(known: EventContext, change: WriteContext) -> None:
    event = known.event
    channel = known.rights.channel if known.rights else None
    opening = event if event.kind in TICKET_KINDS else known.target and known.target.event
    if not (channel and opening and opening.kind in TICKET_KINDS):
        return
    ticket = Ticket.parse(opening)
    earlier = _post_about(ticket.id, channel.info.id, change)
    if ticket.follows and not earlier:
        earlier = _post_about(ticket.follows, channel.info.id, change)
    thread = Thread.under(Thread.answering(earlier[0]).root) if earlier else None
    deed = _plain(tickets.describe_action(event, ticket))
    lines = [f"{_who(event, change)} {deed}: **{_plain(ticket.title)}**"]
    if event.kind != Kind.PATCH:
        lines += _quoted(event.content)
    if event is opening or not thread:
        lines.append(ticket.link)
    _post("\n".join(lines), event, channel, thread, change)


def take_back(event: Event, place: str, channel: ChannelState, change: WriteContext) -> None:
    """Delete the posts about an event. Every post about a ticket has its title, so all go."""
    ids = [event.id]
    if event.kind in TICKET_KINDS:
        scope = Scope([place], change.relay_key)
        for wanted in tickets.history_of(event.id):
            found = change.store.query(ScopedQuery(wanted, scope), _MOST_TAKEN_BACK)
            ids += (Event.from_json(each).id for each in found)
    for id_ in ids:
        for message in _post_about(id_, channel.info.id, change):
            # A client that holds the message learns of its end only from a deletion.
            content.store_as_relay(messages.retract(message.id), change)


def _post(
    text: str, event: Event, channel: ChannelState, thread: Thread | None, change: WriteContext
) -> None:
    told = [
        key
        for key in tags.people_of(event)[: messages.MAX_MENTIONS]
        if key in channel.members and key != event.pubkey
        if event.kind in tickets.ADDRESSING_KINDS or not change.store.owner_of(key)
    ]
    change.introduce()
    kind = messages.kind_for(thread, in_forum=channel.info.is_forum)
    message = messages.post(channel.info.id, text, thread=thread, mentions=told, kind=kind)
    known = content.store_as_relay(tickets.as_news_of(message, event), change)
    change.store.index_text(known.stored_event(), f"{text.partition('buzz://')[0]} {event.content}")


def _post_about(id_: str, channel: str, change: WriteContext) -> list[Event]:
    query = ScopedQuery(tickets.news_of(id_, change.relay_key), Scope([channel], change.relay_key))
    return [*map(Event.from_json, change.store.query(query, 1))]


def _who(event: Event, change: WriteContext) -> str:
    record = change.store.occupant(Kind.PROFILE, event.pubkey, "")
    return _plain((Profile.parse(record.event) if record else Profile.unknown(event.pubkey)).name)


def _quoted(text: str) -> list[str]:
    """Quote an excerpt. The blank line ends the quotation before the relay's own link."""
    words = " ".join(text[: 2 * _EXCERPT_CHARACTERS].split()).replace("buzz://", "buzz:/\u200b/")
    excerpt = words if len(words) <= _EXCERPT_CHARACTERS else f"{words[:_EXCERPT_CHARACTERS]}…"
    return [f"> {excerpt}", ""] if excerpt else []


def _plain(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text.replace("buzz://", "buzz:/\u200b/"))
