"""What the relay knows besides the events themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgspec

from buzz_core.nostr import Event
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.git.repos import Repo
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.moderation import Restriction
from relay.huddle_state import Huddle
from relay.workflow_state import WorkflowUpdates

GLOBAL = ""
"""The channel of an event that is stored in none."""

_REPO = "repo:"

Roster = Mapping[str, Role]
PresenceUpdates = Mapping[str, tuple[PresenceStatus, float]]
"""For each key, its status and how many more seconds that holds."""


class Principal(NamedTuple):
    """Someone who has logged in."""

    key: str
    attested_owner: str | None


def repo_place(repo_id: str) -> str:
    """Return the place of a repository's events.

    A place is where an event is stored: a channel's id, `GLOBAL`, or this. With a place of its own,
    binding a repository to another channel changes who sees all its events at once. It is lower
    case because some disks ignore case.
    """
    return _REPO + repo_id.lower()


def is_repo(place: str) -> bool:
    return place.startswith(_REPO)


class ChannelState(msgspec.Struct, frozen=True):
    info: Channel
    members: dict[str, Role]
    deleted: bool = False
    last_active: float = 0
    """Updated only for a channel with a time to live."""
    erase_at: float = 0
    """Set soon after it is deleted."""
    erased: bool = False
    """Only its id is left, so that no new channel takes the place of this one."""

    @property
    def deadline(self) -> float | None:
        is_waiting = self.info.ttl and not (self.info.archived or self.deleted)
        return self.last_active + self.info.ttl if is_waiting else None


class RepoState(msgspec.Struct, frozen=True):
    info: Repo
    deleted: bool = False
    erase_at: float = 0
    """Set soon after it is deleted."""


class AccessLookup(Protocol):
    """Where access is looked up: the directory in memory, or a snapshot of the store."""

    def channel(self, channel_id: str, /) -> ChannelState | None: ...

    def repo(self, place: str, /) -> RepoState | None: ...

    def owner_of(self, agent: str, /) -> str | None: ...

    def restriction(self, key: str, /) -> Restriction | None: ...


def owners_of(agent: str, lookup: AccessLookup) -> list[str]:
    """Return an agent's owner, that key's owner, and so on."""
    owners: list[str] = []
    while (owner := lookup.owner_of(agent)) and owner not in owners:
        owners.append(owner)
        agent = owner
    return owners


class StoredEvent(msgspec.Struct, frozen=True, gc=False):
    """An event, and where the relay keeps it."""

    event: Event
    channel: str = GLOBAL
    slot: str | None = None
    """An author holds at most one event of a kind in each slot."""
    readers: tuple[str, ...] | None = None
    """If it is private, the only keys and groups of keys that may see it."""
    thread: Thread | None = None
    depth: int = 0
    is_restated: bool = False
    """It is a list of members that tells nothing new to whoever follows its changes. Not stored."""


class Invite(msgspec.Struct, frozen=True):
    digest: str
    """The hash of the code. The code itself is never stored."""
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
    blurhash: str | None = None
    duration: float | None = None


@dataclass
class Directory:
    """The committed state that the read side needs, in memory."""

    channels: dict[str, ChannelState] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """Each agent's owner."""
    roster: Roster = field(default_factory=dict)
    version: int = 0
    """Counts changes to all but the owners. A snapshot that is ahead of this has a greater one."""
    repos: dict[str, RepoState] = field(default_factory=dict)
    bans: frozenset[str] = frozenset()
    restrictions: dict[str, Restriction] = field(default_factory=dict)
    """The terms of each key's ban or timeout."""
    icon: str = ""
    huddles: dict[str, Huddle] = field(default_factory=dict)
    """Those that have not ended, by room."""

    def channel(self, channel_id: str) -> ChannelState | None:
        return self.channels.get(channel_id)

    def repo(self, place: str) -> RepoState | None:
        return self.repos.get(place)

    def owner_of(self, agent: str) -> str | None:
        return self.owners.get(agent)

    def restriction(self, key: str) -> Restriction | None:
        return self.restrictions.get(key)

    def awaiting_erasure(self) -> dict[str, ChannelState | RepoState]:
        """Return by place the channels and repositories that are deleted but still on disk."""
        channels = {id_: x for id_, x in self.channels.items() if x.deleted and not x.erased}
        return {**channels, **{place: x for place, x in self.repos.items() if x.deleted}}

    def is_banned(self, key: str) -> bool:
        """A ban on an owner covers their agents."""
        return key in self.bans or self.owners.get(key) in self.bans


@dataclass(slots=True)
class ClusterSignal:
    """Ephemeral events and presence, on their way to the community's other processes."""

    events: list[StoredEvent] = field(default_factory=list)
    presence: PresenceUpdates = field(default_factory=dict)
    announced_at: dict[str, float] = field(default_factory=dict)
    """When each of those statuses was announced."""
    requests_presence: bool = False
    can_wait: bool = False
    """It is a heartbeat that changes no status, so it may go with later ones."""


class WriteOutcome(msgspec.Struct):
    """What one committed write did. Processes on one database send these to each other."""

    message: str = ""
    deliveries: list[StoredEvent] = []
    channel: ChannelState | None = None
    """The channel's new state, if it changed."""
    rooms: list[ChannelState] = []
    """The rooms of its huddles that changed with it."""
    departed: str | None = None
    """The key that left the channel, if one did."""
    roster: Roster | None = None
    """The new roster, if it changed."""
    bans: frozenset[str] | None = None
    """All banned keys, if they changed."""
    restriction: Restriction | None = None
    icon: str | None = None
    huddle: Huddle | None = None
    repo: RepoState | None = None
    erased_repo: str | None = None
    """The place of the repository that it erased."""
    needs_cleanup: bool = False
    """Whether it erased something, of which the disk still holds traces."""
    owners: dict[str, str] | None = None
    workflows: WorkflowUpdates | None = None
    cluster_signal: ClusterSignal | None = None
    version: int = 0

    @property
    def changes_directory(self) -> bool:
        parts = (self.channel, self.repo, self.erased_repo, self.roster, self.bans)
        return any(each is not None for each in parts)
