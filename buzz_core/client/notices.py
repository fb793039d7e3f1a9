"""What a `Workspace` tells its listeners."""

from dataclasses import dataclass

from buzz_core.nostr import Event
from buzz_core.protocol.messages import Message


@dataclass(frozen=True)
class ChannelsChanged:
    """A channel appeared, went, or changed its settings or members."""


@dataclass(frozen=True)
class ConversationChanged:
    channel: str


@dataclass(frozen=True)
class MessageArrived:
    """A new message came live, not from history."""

    message: Message


@dataclass(frozen=True)
class Heard:
    """An event came live to a `Member`, which keeps none of them."""

    channel: str
    event: Event


@dataclass(frozen=True)
class FrameArrived:
    """An observer frame for me: an agent's telemetry, or its owner's control."""

    event: Event


@dataclass(frozen=True)
class AgentActed:
    agent: str


@dataclass(frozen=True)
class ChannelFollowed:
    """Live delivery for a channel began or resumed. Earlier messages were not announced."""

    channel: str


@dataclass(frozen=True)
class PeopleChanged:
    """A profile or a status line changed."""


@dataclass(frozen=True)
class PresenceChanged:
    pass


@dataclass(frozen=True)
class ApprovalsChanged:
    pass


@dataclass(frozen=True)
class DraftsChanged:
    pass


@dataclass(frozen=True)
class LinkChanged:
    """We went online or offline."""


Notice = (
    ChannelsChanged
    | ConversationChanged
    | MessageArrived
    | Heard
    | FrameArrived
    | AgentActed
    | ChannelFollowed
    | PeopleChanged
    | PresenceChanged
    | ApprovalsChanged
    | DraftsChanged
    | LinkChanged
)
