"""What the relay knows besides the events themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from buzz_core.nostr import Event
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Thread
from relay.workflows.state import News

GLOBAL = ""
"""The channel of an event that is stored in none."""

Roster = Mapping[str, Role]


class ChannelState(msgspec.Struct, frozen=True):
    info: Channel
    members: dict[str, Role]
    deleted: bool = False
    last_active: float = 0
    """Kept up only for a channel with a time to live."""

    @property
    def deadline(self) -> float | None:
        is_waiting = self.info.ttl and not (self.info.archived or self.deleted)
        return self.last_active + self.info.ttl if is_waiting else None


class Filed(msgspec.Struct, frozen=True, gc=False):
    """An event, and where the relay keeps it."""

    event: Event
    channel: str = GLOBAL
    slot: str | None = None
    """An author holds at most one event of a kind in each slot."""
    readers: tuple[str, ...] | None = None
    """The only keys that may see it, if it is private."""
    thread: Thread | None = None
    depth: int = 0


class Invite(msgspec.Struct, frozen=True):
    digest: str
    """Of the code. The code itself is never stored."""
    creator: str
    expires_at: int
    max_uses: int | None
    uses: int = 0

    @property
    def id(self) -> str:
        return self.digest[:12]


class Blob(msgspec.Struct, frozen=True):
    sha256: str
    size: int
    type: str
    extension: str
    uploaded: int
    dim: str | None = None
    has_thumbnail: bool = False
    uploaders: tuple[str, ...] = ()


@dataclass
class Directory:
    """The committed state that the read side needs, in memory."""

    channels: dict[str, ChannelState] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """Each agent's owner."""
    roster: Roster = field(default_factory=dict)
    version: int = 0
    """Of the channels and the roster. A snapshot that is ahead of this has a greater one."""


@dataclass(slots=True)
class Outcome:
    """What one committed write did."""

    message: str = ""
    deliveries: list[Filed] = field(default_factory=list)
    channel: ChannelState | None = None
    """The channel's new state, if it changed."""
    departed: str | None = None
    """The key that left the channel, if one did."""
    roster: Roster | None = None
    """The new roster, if it changed."""
    workflows: News | None = None
    version: int = 0
