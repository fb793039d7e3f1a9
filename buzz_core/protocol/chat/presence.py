"""Signals that are never stored: who is here, and who is typing."""

from collections.abc import Collection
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


def typing(channel: str, thread: Thread | None) -> Template:
    return tags.in_channel(Kind.TYPING, channel, "", *thread_tags(thread))
