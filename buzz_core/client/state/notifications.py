"""The notifications that a `RelayState` sends to its listeners."""

from msgspec import Struct

from buzz_core.nostr import Event
from buzz_core.protocol.chat.messages import Message


class ChannelsChanged(Struct, frozen=True):
    """A channel appeared, went, or changed its settings or members."""


class ConversationChanged(Struct, frozen=True):
    channel: str


class MessageArrived(Struct, frozen=True):
    """A new message came live, not from history."""

    message: Message


class AppDataArrived(Struct, frozen=True):
    """A private record of my own came, such as the read marks of one of my machines."""

    event: Event


class FrameArrived(Struct, frozen=True):
    """An observer frame for me: an agent's telemetry, or its owner's control."""

    event: Event


class AgentActivityChanged(Struct, frozen=True):
    agent: str


class PeopleChanged(Struct, frozen=True):
    """A profile or a status line changed."""


class PresenceChanged(Struct, frozen=True):
    pass


class ApprovalsChanged(Struct, frozen=True):
    pass


class DraftsChanged(Struct, frozen=True):
    pass


class ConnectionChanged(Struct, frozen=True):
    """We went online or offline."""


Notification = (
    ChannelsChanged
    | ConversationChanged
    | MessageArrived
    | AppDataArrived
    | FrameArrived
    | AgentActivityChanged
    | PeopleChanged
    | PresenceChanged
    | ApprovalsChanged
    | DraftsChanged
    | ConnectionChanged
)
