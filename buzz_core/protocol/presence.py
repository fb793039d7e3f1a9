"""Signals that are never stored: who is here, and who is typing."""

from collections.abc import Collection
from enum import StrEnum

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.messages import Thread, thread_tags

HEARTBEAT_SECONDS = 30
LIFETIME_SECONDS = 90
TYPING_INTERVAL_SECONDS = 3
TYPING_LIFETIME_SECONDS = 8


class Status(StrEnum):
    ONLINE = "online"
    AWAY = "away"
    OFFLINE = "offline"


def announce(status: Status) -> Template:
    return tags.stamped(Kind.PRESENCE, status.value, ("status", status.value))


def status_of(event: Event) -> Status:
    return next((status for status in Status if status == event.content), Status.OFFLINE)


def snapshot_entry(subject: str, status: Status) -> Template:
    """The relay's word on someone's presence."""
    return Template(Kind.PRESENCE, status.value, ((tags.PERSON, subject),))


def snapshot_of(keys: Collection[str]) -> Filter:
    return Filter(kinds=[Kind.PRESENCE], authors=keys)


def asks_for_snapshot(wanted: Filter) -> bool:
    kinds = set(wanted.kinds or ())
    return bool(wanted.authors) and kinds in ({Kind.PRESENCE}, {Kind.PRESENCE_SNAPSHOT})


def typing(channel: str, thread: Thread | None) -> Template:
    return tags.in_channel(Kind.TYPING, channel, "", *thread_tags(thread))
