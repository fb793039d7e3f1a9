"""Storing an event: what it replaces, what it deletes, and how search finds it."""

from collections.abc import Collection

from buzz_core.nostr import Event, Template
from buzz_core.protocol import profiles, tags
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, TICKET_KINDS, Kind
from buzz_core.protocol.tickets import Ticket
from relay.effects.write_context import WriteContext
from relay.state import StoredEvent
from relay.write import event_context
from relay.write.event_context import EventContext

_SEARCHED_KINDS = MESSAGE_KINDS | {Kind.NOTE, Kind.ARTICLE}


def store(facts: EventContext, change: WriteContext, files: Collection[str]) -> StoredEvent | None:
    """Return the event as stored, or `None` if a newer version is there already."""
    event = facts.event
    if facts.slot is not None and facts.previous:
        if not event.supersedes(facts.previous):
            return None
        change.supersede(facts.previous, event)
    stored_event = facts.stored_event()
    change.insert(stored_event, files)
    if event.kind in _SEARCHED_KINDS:
        change.store.index_text(stored_event, event.content)
    elif event.kind in TICKET_KINDS:
        change.store.index_text(stored_event, f"{Ticket.parse(event).title} {event.content}")
    elif event.kind == Kind.PROFILE:
        change.store.index_text(stored_event, profiles.searchable_text(event))
    elif event.kind == Kind.EDIT:
        _index_latest_text(event, change)
    elif event.kind in DELETE_KINDS and facts.target:
        _delete(facts.target.event, change)
    return stored_event


def store_as_relay(template: Template, change: WriteContext) -> EventContext:
    """Sign, store and deliver a message or a deletion of the relay's own, without policy."""
    known = event_context.gather(change.sign(template), change.store)
    if stored_event := store(known, change, ()):
        change.outcome.deliveries.append(stored_event)
    return known


def _delete(target: Event, change: WriteContext) -> None:
    change.delete(target)
    if target.kind == Kind.EDIT:
        _index_latest_text(target, change)
    elif target.kind in MESSAGE_KINDS:
        # An edit holds the whole text, so it must go with its message.
        for edit in change.store.referring_to(target.id, Kind.EDIT):
            change.delete(edit)


def _index_latest_text(edit: Event, change: WriteContext) -> None:
    message = change.store.event(next(iter(tags.targets_of(edit)), ""))
    if message and message.event.kind in MESSAGE_KINDS:
        edits = change.store.referring_to(message.event.id, Kind.EDIT)
        change.store.index_text(
            message, max(edits, key=tags.order_of, default=message.event).content
        )
