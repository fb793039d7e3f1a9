"""What an agent has handled, kept on the relay so that it outlives the agent's disk.

It is NIP-78 application data, which Buzz's relay also stores, encrypted to the agent itself.
"""

from collections.abc import Collection
from typing import Self

import msgspec

from buzz_core.errors import Unsupported
from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.nostr.event import HexId, Timestamp
from buzz_core.protocol import tags
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.kinds import JOB_UPDATE_KINDS, MESSAGE_KINDS, Kind

VERSION = 1
ID_LENGTH = 12
"""An event is named by this many of its id's first digits."""
# With all of these full, it is still within NIP-44's 65,535 bytes.
MAX_HANDLED, MAX_OPEN, MAX_PROMPTED, MAX_THREADS, MAX_CHANNELS = 2000, 100, 100, 300, 200

_LABEL = "buzz-tui:checkpoint"
_PROMPTED = "prompted"
_REQUESTS = "requests"
_MAX_NAMED_REQUESTS = 60

Moment = tuple[Timestamp, Timestamp]
"""Seconds and milliseconds."""


class _Header(msgspec.Struct):
    v: int


class ChannelCheckpoint(msgspec.Struct, frozen=True, array_like=True):
    """The agent's time in one channel."""

    joined_at: Timestamp
    had_session: bool
    agent_turns: Timestamp
    last_turn_at: Timestamp


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    v: int = VERSION
    writer: str
    """Random for each disk."""
    at: Moment
    floor: Timestamp
    """Nothing dated earlier is owed an answer, except those in `open`."""
    handled: list[str]
    open: list[HexId] = []
    """The oldest open requests, by the whole ids with which they can be fetched."""
    prompted: dict[str, Moment]
    """The open requests that a model has seen."""
    threads: dict[str, Moment]
    channels: dict[str, ChannelCheckpoint]
    spend: dict[str, Spend]
    """By day."""

    @classmethod
    def decrypt(cls, event: Event, keys: Keys) -> Self | None:
        """Return `None` if it is damaged. One of a newer format must not be replaced."""
        if event.pubkey != keys.public:
            return None
        header = nip44.decrypt_json(event, keys, _Header)
        if header is None or header.v <= VERSION:
            return nip44.decrypt_json(event, keys, cls)
        raise Unsupported(
            f"It was written by a newer buzz-tui (format {header.v}; this one reads up to "
            f"{VERSION}), and is left untouched. Upgrade buzz-tui."
        )

    def encrypt(self, keys: Keys) -> Template:
        content = nip44.encrypt_json(self, keys, keys.public)
        return Template(Kind.APP_DATA, content, (("d", _LABEL), ("t", _LABEL)))


def short_id(event_id: str) -> str:
    return event_id[:ID_LENGTH]


def of(agent: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"d": [_LABEL]})


def activity_since(agent: str, channel: str, since: int) -> Filter:
    """What shows how far an agent got after its last checkpoint."""
    kinds = [Kind.REACTION, *MESSAGE_KINDS, *JOB_UPDATE_KINDS]
    return Filter(kinds=kinds, authors=[agent], tags={tags.CHANNEL: [channel]}, since=since)


def with_prompt_time(mark: Template, at: tags.Order | None) -> Template:
    """A request that waits for a retry is marked as queued again, though it may be answered."""
    return mark.with_tags((_PROMPTED, f"{at[0]}{at[1]:03}")) if at else mark


def prompt_time_in(mark: Event) -> tags.Order | None:
    noted = mark.value(_PROMPTED) or ""
    return (*divmod(int(noted), 1000), "") if noted.isdecimal() and len(noted) < 16 else None


def with_requests(post: Template, ids: Collection[str]) -> Template:
    """Name all the requests that a post can be about. With too many, it names none."""
    names = ",".join(map(short_id, ids))
    return post.with_tags((_REQUESTS, names)) if len(ids) <= _MAX_NAMED_REQUESTS else post


def may_be_about(post: Event, request_id: str) -> bool:
    names = post.value(_REQUESTS)
    return names is None or short_id(request_id) in names.split(",")
