"""The notifications that a `RelayState` sends to its listeners."""

from msgspec import Struct

from buzz_core.nostr import Event
from buzz_core.protocol.chat.messages import Message


class Notification(Struct, frozen=True):
    pass


class ChannelsChanged(Notification, frozen=True):
    """A channel appeared, went, or changed its settings or members."""


class ConversationChanged(Notification, frozen=True):
    channel: str


class MessageArrived(Notification, frozen=True):
    """A new message came live, not from history, or an edit that adds a mention of me."""

    message: Message


class AppDataArrived(Notification, frozen=True):
    """A private record of my own came, such as the read marks of one of my machines."""

    event: Event


class DecisionArrived(Notification, frozen=True):
    """For an agent: a `Decision` or a `PermitRule`, which its owner may have written."""

    event: Event


class FrameArrived(Notification, frozen=True):
    """An observer frame for me: an agent's telemetry, or its owner's control."""

    event: Event


class AgentActivityChanged(Notification, frozen=True):
    agent: str


class PeopleChanged(Notification, frozen=True):
    """A profile or a status line changed."""


class PresenceChanged(Notification, frozen=True):
    pass


class ApprovalsChanged(Notification, frozen=True):
    pass


class RulesChanged(Notification, frozen=True):
    """I made or revoked a `PermitRule`, on any machine."""


class TaskChanged(Notification, frozen=True):
    channel: str
    thread_root: str | None


class TaskActivityChanged(Notification, frozen=True):
    channel: str
    thread_root: str | None


class DraftsChanged(Notification, frozen=True):
    pass


class PreferencesChanged(Notification, frozen=True):
    """A star, a mute, a section or a dismissal."""


class RemindersChanged(Notification, frozen=True):
    """One was set, closed or moved, or has fallen due."""


class ConnectionChanged(Notification, frozen=True):
    """We went online or offline."""
