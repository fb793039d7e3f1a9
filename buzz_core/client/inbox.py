"""What concerns me, across every channel: mentions, replies, and what my agents write."""

from dataclasses import dataclass
from enum import Enum, auto
from operator import attrgetter

from buzz_core.client.cache import Cache
from buzz_core.client.conversation import Conversation
from buzz_core.client.model import Model
from buzz_core.protocol.messages import Message

MAX_ITEMS = 100
"""Of each reason."""


class Reason(Enum):
    MENTION = auto()
    REPLY = auto()
    AGENT = auto()


@dataclass(frozen=True)
class Item:
    message: Message
    reasons: frozenset[Reason]
    is_unread: bool


@dataclass(frozen=True)
class Tally:
    """A channel's unread messages."""

    unread: int = 0
    mentions: int = 0
    for_me: int = 0
    """Mentions and replies together."""


class Inbox:
    """It reads the cache, so it works offline."""

    def __init__(self, model: Model, cache: Cache) -> None:
        self._model = model
        self._cache = cache
        self._tallies: dict[str, tuple[object, Tally]] = {}

    def calls_for_me(self, message: Message) -> bool:
        return not self._reasons(message).isdisjoint({Reason.MENTION, Reason.REPLY})

    def tally(self, conversation: Conversation) -> Tally:
        state = (conversation, conversation.revision, conversation.read_up_to)
        known, tally = self._tallies.get(conversation.id, (None, Tally()))
        if known != state:
            unread = conversation.unread()
            mentions = sum(self._model.me in message.mentions for message in unread)
            tally = Tally(len(unread), mentions, sum(map(self.calls_for_me, unread)))
            self._tallies[conversation.id] = (state, tally)
        return tally

    def count(self) -> int:
        """Return how many things wait for me."""
        model = self._model
        refused = sum(1 for letter in model.letters if letter.refusal)
        unread = sum(self.tally(conversation).for_me for conversation in model.joined())
        waiting = [*model.pending_approvals(), *model.pending_drafts(), *model.gates.waiting()]
        return unread + refused + len(waiting)

    def items(self) -> list[Item]:
        """Return the newest messages that concern me, as they now stand, newest first."""
        model, items = self._model, []
        agents = [agent.key for agent in model.people.agents() if agent.owner == model.me]
        for channel, events in self._cache.concerning_me(agents, MAX_ITEMS).items():
            if conversation := model.conversations.get(channel):
                folded = Conversation(conversation.channel, model.me)
                for event in events:
                    folded.fold(event)
                posts = filter(None, (folded.post(id_) for id_ in {event.id for event in events}))
                items += [self._item(post.message, conversation) for post in posts]
        return sorted(items, key=attrgetter("message.order"), reverse=True)

    def _item(self, message: Message, conversation: Conversation) -> Item:
        is_unread = self._model.is_member(conversation) and message.order >= conversation.read_up_to
        return Item(message, self._reasons(message), is_unread)

    def _reasons(self, message: Message) -> frozenset[Reason]:
        me = self._model.me
        holds = {
            Reason.MENTION: me in message.mentions,
            Reason.REPLY: bool(message.thread) and self._cache.have_written_in(message.root),
            Reason.AGENT: self._model.people[message.author].owner == me,
        }
        is_mine = me in (message.author, message.actor)
        return frozenset(reason for reason in holds if holds[reason] and not is_mine)
