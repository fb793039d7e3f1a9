"""What the relay knows besides the events themselves."""

from dataclasses import dataclass, field

import msgspec

from buzz_core.nostr import Event
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.members import Role

GLOBAL = ""
"""The channel of an event that is stored in none."""


class ChannelState(msgspec.Struct, frozen=True):
    info: Channel
    members: dict[str, Role]
    deleted: bool = False


class Filed(msgspec.Struct, frozen=True):
    """An event, and where the relay keeps it."""

    event: Event
    channel: str = GLOBAL
    slot: str | None = None
    """An author holds at most one event of a kind in each slot."""
    depth: int = 0


@dataclass
class Directory:
    """The committed channels and agent owners, in memory for the read side."""

    channels: dict[str, ChannelState] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Outcome:
    """What one accepted event did."""

    message: str = ""
    deliveries: list[Filed] = field(default_factory=list)
    channel: ChannelState | None = None
    """The channel's new state, if it changed."""
    departed: str | None = None
    """The key that left the channel, if one did."""
