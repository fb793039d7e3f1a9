"""Signals that are never stored: who is here, and who is typing."""

from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Thread, thread_tags
from buzz_core.protocol.kinds import Kind

HEARTBEAT_SECONDS = 30
LIFETIME_SECONDS = 90
TYPING_INTERVAL_SECONDS = 3
TYPING_LIFETIME_SECONDS = 8


class PresenceStatus(StrEnum):
    ONLINE = "online"
    AWAY = "away"
    OFFLINE = "offline"


def announce(status: PresenceStatus) -> Template:
    return tags.stamped(Kind.PRESENCE, status.value, ("status", status.value))


def status_of(event: Event) -> PresenceStatus:
    return next(
        (status for status in PresenceStatus if status == event.content), PresenceStatus.OFFLINE
    )


def snapshot_entry(subject: str, status: PresenceStatus) -> Template:
    """The relay's report of someone's presence."""
    return Template(Kind.PRESENCE, status.value, ((tags.PERSON, subject),))


def snapshot_of(keys: Collection[str]) -> Filter:
    return Filter(kinds=[Kind.PRESENCE], authors=keys)


def asks_for_snapshot(wanted: Filter) -> bool:
    kinds = set(wanted.kinds or ())
    return bool(wanted.authors) and kinds in ({Kind.PRESENCE}, {Kind.PRESENCE_SNAPSHOT})


def reported_in(entries: Iterable[Event]) -> dict[str, PresenceStatus]:
    return {key: status_of(entry) for entry in entries for key in tags.people_of(entry)}


def announced_by(keys: Collection[str]) -> Filter:
    return Filter(kinds=[Kind.PRESENCE], authors=keys, limit=0)


def changes_of(keys: Collection[str]) -> Filter:
    """On our relay's socket: a snapshot, and then an entry whenever a status changes."""
    return Filter(kinds=[Kind.PRESENCE_SNAPSHOT], authors=keys)


def subjects_followed_by(filters: Sequence[Filter]) -> set[str]:
    """Return whose changes a subscription asks for, or nobody if it asks for anything else."""
    if any(set(wanted.kinds or ()) != {Kind.PRESENCE_SNAPSHOT} for wanted in filters):
        return set()
    return {key for wanted in filters for key in wanted.authors or ()}


def typing(channel: str, thread: Thread | None) -> Template:
    return tags.in_channel(Kind.TYPING, channel, "", *thread_tags(thread))
