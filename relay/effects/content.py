"""Storing an event: what it replaces, what it deletes, and how search finds it."""

from collections.abc import Collection

from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.git.tickets import Ticket
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, TICKET_KINDS, Kind
from buzz_core.protocol.people import profiles
from relay.state import StoredEvent
from relay.write import event_context
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext

_SEARCHED_KINDS = MESSAGE_KINDS | {Kind.NOTE, Kind.ARTICLE}


def store(context: EventContext, write: WriteContext, files: Collection[str]) -> StoredEvent | None:
    """Return the event as stored, or `None` if a newer version is there already."""
    event = context.event
    if context.slot is not None and context.previous:
        if not event.supersedes(context.previous):
            return None
        write.supersede(context.previous, event)
    stored_event = context.stored_event()
    write.insert(stored_event, files)
    if event.kind in _SEARCHED_KINDS:
        write.store.events.index_text(stored_event, event.content)
    elif event.kind in TICKET_KINDS:
        write.store.events.index_text(stored_event, f"{Ticket.parse(event).title} {event.content}")
    elif event.kind == Kind.PROFILE:
        write.store.events.index_text(stored_event, profiles.searchable_text(event))
    elif event.kind == Kind.EDIT:
        _index_latest_text(event, write)
    elif event.kind in DELETE_KINDS and context.target:
        _delete(context.target.event, write)
    return stored_event


def store_as_relay(template: Template, write: WriteContext) -> EventContext:
    """Sign, store and deliver a message or a deletion of the relay's own, without policy."""
    context = event_context.gather(write.sign(template), write.store)
    if stored_event := store(context, write, ()):
        write.outcome.deliveries.append(stored_event)
    return context


def delete_relays_post(post: Event, channel: str, write: WriteContext) -> None:
    """Clients obey a plain deletion only from the post's own key, which may have been replaced."""
    is_own = post.pubkey == write.relay_key
    store_as_relay(
        messages.retract(post.id) if is_own else messages.moderate(channel, post.id), write
    )


def _delete(target: Event, write: WriteContext) -> None:
    write.delete(target)
    if target.kind == Kind.EDIT:
        _index_latest_text(target, write)
    elif target.kind in MESSAGE_KINDS:
        # An edit holds the whole text, so it must go with its message.
        for edit in write.store.referring_to(target.id, Kind.EDIT):
            write.delete(edit)


def _index_latest_text(edit: Event, write: WriteContext) -> None:
    message = write.store.event(next(iter(tags.targets_of(edit)), ""))
    if message and message.event.kind in MESSAGE_KINDS:
        edits = write.store.referring_to(message.event.id, Kind.EDIT)
        latest = max(edits, key=tags.order_of, default=message.event)
        write.store.events.index_text(message, latest.content)
