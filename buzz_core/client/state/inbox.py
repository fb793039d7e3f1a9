"""The inbox, across every channel: mentions, replies, and what my agents write."""

from enum import Enum, auto
from operator import attrgetter

import msgspec

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.storage.cache import Cache
from buzz_core.protocol.chat.messages import Message

MAX_ITEMS = 100
"""Of each reason."""


class InboxReason(Enum):
    MENTION = auto()
    REPLY = auto()
    AGENT = auto()


class InboxItem(msgspec.Struct, frozen=True):
    message: Message
    reasons: frozenset[InboxReason]
    is_unread: bool


class UnreadCounts(msgspec.Struct, frozen=True):
    """A channel's unread messages."""

    unread: int = 0
    mentions: int = 0
    for_me: tuple[Message, ...] = ()
    """The mentions and the replies."""


class Inbox:
    """It reads the cache, so it works offline."""

    def __init__(self, state: RelayState, cache: Cache) -> None:
        self._state = state
        self._cache = cache
        self._counts: dict[str, tuple[object, UnreadCounts]] = {}

    def is_for_me(self, message: Message) -> bool:
        return not self._reasons(message).isdisjoint({InboxReason.MENTION, InboxReason.REPLY})

    def unread_counts(self, conversation: Conversation) -> UnreadCounts:
        state = (conversation, conversation.revision)
        known, unread_counts = self._counts.get(conversation.id, (None, UnreadCounts()))
        if known != state:
            unread = conversation.unread()
            mentions = sum(self._state.me in message.mentions for message in unread)
            for_me = tuple(filter(self.is_for_me, unread))
            unread_counts = UnreadCounts(len(unread), mentions, for_me)
            self._counts[conversation.id] = (state, unread_counts)
        return unread_counts

    def items(self) -> list[InboxItem]:
        """Return the newest messages that concern me, as last edited, newest first."""
        state = self._state
        items: list[InboxItem] = []
        agents = [agent.key for agent in state.people.agents() if agent.owner == state.me]
        for channel, events in self._cache.inbox_events(agents, MAX_ITEMS).items():
            if conversation := state.conversations.get(channel):
                scratch = Conversation(conversation.channel, state.me, state.profile_of)
                scratch.places = self._cache.places(channel, min(x.created_at for x in events))
                for event in events:
                    scratch.apply(event)
                posts = filter(None, (scratch.post(id_) for id_ in {event.id for event in events}))
                said = (post.message for post in posts if not scratch.is_aside(post.message))
                items += [self._item(message, conversation) for message in said]
        # An edit by someone who may not make it mentions nobody.
        items = [item for item in items if item.reasons]
        return sorted(items, key=attrgetter("message.order"), reverse=True)

    def _item(self, message: Message, conversation: Conversation) -> InboxItem:
        is_unread = self._state.is_member(conversation) and conversation.is_unread(message)
        return InboxItem(message, self._reasons(message), is_unread)

    def _reasons(self, message: Message) -> frozenset[InboxReason]:
        me = self._state.me
        if me in (message.author, message.actor):
            return frozenset()
        reasons = set()
        if me in message.mentions:
            reasons.add(InboxReason.MENTION)
        if message.thread and self._cache.have_written_in(message.root):
            reasons.add(InboxReason.REPLY)
        if self._state.people[message.author].owner == me:
            reasons.add(InboxReason.AGENT)
        return frozenset(reasons)
