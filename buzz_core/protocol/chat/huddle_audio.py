"""The frames on a huddle's audio socket: JSON for control, and Opus in binary frames."""

import struct
from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

import msgspec

from buzz_core.nostr import Event

VERSIONS = (1, 2, 3)
USUAL_VERSION = 2
"""The one that Buzz's clients ask for. The first peer fixes a room's version."""

_HEADER = struct.Struct(">HIbB")
"""From version 2, a sender's sequence number, time, level and flags come before the Opus."""
HEADER_BYTES = _HEADER.size
_TICKS_PER_PACKET = 960


class AudioFlags(IntFlag):
    """Buzz defines the first, and its clients ignore the others."""

    NONE = 0
    SILENT = 1
    FROM_TEXT = 2
    """It is synthesized from a message in the room, so it needs no caption."""
    SIGNS_REQUESTS = 4
    """The speaker's client posts what is asked of an agent, so the agent need not."""


class AudioFrame(NamedTuple):
    """One that a relay has forwarded. Version 1 has no sequence number."""

    peer_index: int
    epoch: int | None
    sequence: int | None
    flags: AudioFlags
    opus: bytes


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


class Leave(_Control, frozen=True):
    pass


class ListedPeer(msgspec.Struct, frozen=True):
    pubkey: str
    peer_index: int
    epoch: int = 0


class RelayControl(msgspec.Struct, frozen=True):
    """Any control frame as a client reads it. Older relays leave out some fields."""

    type: str
    challenge: str = ""
    pubkey: str = ""
    peer_index: int = -1
    peers: tuple[ListedPeer, ...] = ()
    message: str = ""
    code: str | None = None
    pinned_version: int | None = None


def path_of(room: str) -> str:
    return f"/huddle/{room}/audio"


def has_audio(frame: bytes, version: int) -> bool:
    return len(frame) > (HEADER_BYTES if version > 1 else 0)


def prefix(sender: PeerEntry, version: int) -> bytes:
    """What a relay puts before a frame that it forwards."""
    return bytes((sender.peer_index, sender.epoch) if version > 2 else (sender.peer_index,))


def pack(opus: bytes, version: int, sequence: int, level: int, flags: AudioFlags) -> bytes:
    """`level` is in dBov, from -127 to 0."""
    ticks = sequence * _TICKS_PER_PACKET % 2**32
    return _HEADER.pack(sequence % 2**16, ticks, level, flags) + opus if version > 1 else opus


def unpack(frame: bytes, version: int) -> AudioFrame | None:
    """Read a forwarded frame. Return `None` if it holds no audio."""
    start = 2 if version > 2 else 1
    if not has_audio(frame[start:], version):
        return None
    if version == 1:
        return AudioFrame(frame[0], None, None, AudioFlags.NONE, frame[start:])
    sequence, _, _, flags = _HEADER.unpack_from(frame, start)
    epoch = frame[1] if version > 2 else None
    return AudioFrame(frame[0], epoch, sequence, AudioFlags(flags), frame[start + HEADER_BYTES :])
