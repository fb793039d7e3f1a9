"""The frames on a huddle's audio socket: JSON for control, and Opus in binary frames."""

from collections.abc import Sequence

import msgspec

from buzz_core.nostr import Event

VERSIONS = (1, 2, 3)
HEADER_BYTES = 8
"""From version 2, a sender's sequence number, time, level and flags come before the Opus."""


class _Control(msgspec.Struct, frozen=True, tag_field="type", tag=str.lower, omit_defaults=True):
    pass


class Challenge(_Control, frozen=True):
    challenge: str


class Auth(_Control, frozen=True):
    event: Event
    parent_channel_id: str | None = None
    protocol_version: int = 1


class PeerEntry(msgspec.Struct, frozen=True):
    pubkey: str
    peer_index: int
    epoch: int
    """Rises when an index is used again, so that a former peer's late frames can be told apart."""


class Joined(_Control, frozen=True):
    pubkey: str
    peer_index: int
    epoch: int
    revision: int
    peers: Sequence[PeerEntry]


class Left(_Control, frozen=True):
    pubkey: str
    peer_index: int
    epoch: int
    revision: int


class Error(_Control, frozen=True):
    message: str
    code: str | None = None
    current_version: int | None = None
    pinned_version: int | None = None
    requested_version: int | None = None


def path_of(room: str) -> str:
    return f"/huddle/{room}/audio"


def has_audio(frame: bytes, version: int) -> bool:
    return len(frame) > (HEADER_BYTES if version > 1 else 0)


def prefix(sender: PeerEntry, version: int) -> bytes:
    """What a relay puts before a frame that it forwards."""
    return bytes((sender.peer_index, sender.epoch) if version > 2 else (sender.peer_index,))
