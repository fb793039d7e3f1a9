"""One channel, with its edits, deletes, reactions and threads folded in, whatever their order."""

import time
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from buzz_core.client.cache import END_OF_TIME
from buzz_core.client.outbox import Letter
from buzz_core.nostr import Event
from buzz_core.protocol import presence, reactions, tags
from buzz_core.protocol.canvas import Canvas
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Message, Thread
from buzz_core.protocol.system import SystemLine

MAX_UNREAD = 100
"""Counting stops here."""
UNREAD: tags.Order = (0, 0, "")
"""The read mark of a channel that was never opened."""

_BY_ORDER = attrgetter("order")


@dataclass(frozen=True, slots=True)
class Post:
    """A message as it now stands."""

    message: Message
    reactions: tuple[tuple[str, int], ...] = ()
    reply_count: int = 0
    last_reply: Message | None = None
    typists: tuple[str, ...] = ()
    """Who is writing in its thread."""
    letter: Letter | None = None
    """Set while it is in my outbox and not yet on the relay."""
    is_late: bool = False
    """Whether that has lasted long enough to be worth saying."""

    @property
    def id(self) -> str:
        return self.message.id

    @property
    def created_at(self) -> int:
        return self.message.created_at


Entry = Post | SystemLine


class Conversation:
    def __init__(self, channel: Channel, me: str) -> None:
        self.channel = channel
        self._me = me
        self.members: dict[str, Role] = {}
        self.read_up_to = UNREAD
        self.letters: list[Letter] = []
        self.loaded = False
        """Whether the newest page of history is in."""
        self.is_current = False
        """Whether it is followed live, with no gap before."""
        self.complete = False
        """Whether the oldest page is in."""
        self.loaded_from = END_OF_TIME
        self._seen: set[str] = set()
        self._canvas: Event | None = None
        self._messages: dict[str, Message] = {}
        self._from_others: list[Message] = []
        self._timeline: list[Message | SystemLine] = []
        self._replies: defaultdict[str, list[Message]] = defaultdict(list)
        self._edits: defaultdict[str, list[Event]] = defaultdict(list)
        self._reactions: defaultdict[str, list[Event]] = defaultdict(list)
        self._retracted: set[tuple[str, str]] = set()
        self._moderated: set[str] = set()
        self._typing: dict[str, tuple[str | None, float]] = {}

    @property
    def id(self) -> str:
        return self.channel.id

    @property
    def is_direct(self) -> bool:
        return bool(self.channel.participants)

    @property
    def canvas(self) -> Canvas | None:
        return Canvas.parse(self._canvas) if self._canvas else None

    def timeline(self) -> list[Entry]:
        stored = [
            item if isinstance(item, SystemLine) else self._post(item)
            for item in self._timeline
            if self._stands(item.id, item.author if isinstance(item, Message) else "")
        ]
        return [*stored, *self._unsent(None)]

    def unread(self) -> list[Message]:
        """Return what others wrote after the read mark, oldest first."""
        start = bisect_left(self._from_others, self.read_up_to, key=_BY_ORDER)
        return self._standing(self._from_others[start:][-MAX_UNREAD:])

    def mark_after_all(self) -> tags.Order:
        """Return the read mark that leaves nothing unread."""
        seconds, milliseconds, _ = self._from_others[-1].order if self._from_others else (0, -1, "")
        return (seconds, milliseconds + 1, "")

    def shows(self, event: Event) -> bool:
        """Whether an event is a line of the timeline, and not a reply or an amendment."""
        return event.kind == Kind.SYSTEM or (event.kind in MESSAGE_KINDS and not Thread.of(event))

    def own_reaction(self, message_id: str, emoji: str) -> Event | None:
        mine = (each for each in self._reactions.get(message_id, ()) if each.pubkey == self._me)
        standing = (each for each in mine if self._stands(each.id, each.pubkey))
        return next((each for each in standing if reactions.emoji_of(each) == emoji), None)

    def thread(self, root: str) -> list[Post]:
        """Return the root and then its replies, or nothing if the root is gone."""
        found = self._standing([self._messages[root]] if root in self._messages else [])
        if not found:
            return []
        return [*map(self._post, found + self._standing_replies(root)), *self._unsent(root)]

    def typists(self, root: str | None) -> tuple[str, ...]:
        """Return who is writing in a thread, or at the top level."""
        return tuple(key for key, where in self.typing().items() if where == root)

    def typing(self) -> dict[str, str | None]:
        now = time.monotonic()
        return {key: root for key, (root, until) in self._typing.items() if until > now}

    def note_typing(self, signal: Event) -> None:
        thread = Thread.of(signal)
        until = time.monotonic() + presence.TYPING_LIFETIME_SECONDS
        self._typing[signal.pubkey] = (thread.root if thread else None, until)

    def fold(self, event: Event) -> bool:
        """Take in a stored event, and say whether it was news."""
        if event.id in self._seen:
            return False
        self._seen.add(event.id)
        if event.kind in MESSAGE_KINDS:
            self._add(Message.parse(event))
        elif event.kind in DELETE_KINDS:
            self._delete(event)
        elif event.kind == Kind.SYSTEM and (line := SystemLine.parse(event)):
            insort(self._timeline, line, key=_BY_ORDER)
        elif event.kind == Kind.CANVAS and event.supersedes(self._canvas):
            self._canvas = event
        elif event.kind in (Kind.EDIT, Kind.REACTION) and (target := reactions.target_of(event)):
            changes = self._edits if event.kind == Kind.EDIT else self._reactions
            insort(changes[target], event, key=tags.order_of)
        return True

    def _add(self, message: Message) -> None:
        self._messages[message.id] = message
        self._typing.pop(message.author, None)
        if message.author != self._me:
            insort(self._from_others, message, key=_BY_ORDER)
        thread = message.thread
        if thread:
            insort(self._replies[thread.root], message, key=_BY_ORDER)
        if thread is None or (message.broadcast and thread.parent == thread.root):
            insort(self._timeline, message, key=_BY_ORDER)

    def _unsent(self, root: str | None) -> list[Post]:
        return [
            Post(letter.as_message(self._me), letter=letter, is_late=letter.is_late)
            for letter in self.letters
            if letter.thread_root == root and not (letter.event and letter.event.id in self._seen)
        ]

    def _delete(self, deletion: Event) -> None:
        # An agent takes back its reactions when its turn ends; no other signal says so.
        self._typing.pop(deletion.pubkey, None)
        for target in tags.targets_of(deletion):
            if deletion.kind == Kind.MODERATE:
                self._moderated.add(target)
            else:
                self._retracted.add((target, deletion.pubkey))

    def _stands(self, event_id: str, author: str) -> bool:
        return event_id not in self._moderated and (event_id, author) not in self._retracted

    def _standing(self, messages: Iterable[Message]) -> list[Message]:
        return [message for message in messages if self._stands(message.id, message.author)]

    def _standing_replies(self, root: str) -> list[Message]:
        return self._standing(self._replies.get(root, ()))

    def _edited(self, message: Message) -> Message:
        for edit in reversed(self._edits.get(message.id, ())):
            if edit.pubkey == message.author and self._stands(edit.id, edit.pubkey):
                return replace(message, text=edit.content, edited=True)
        return message

    def _post(self, message: Message) -> Post:
        reactors: dict[str, set[str]] = {}
        for reaction in self._reactions.get(message.id, ()):
            if self._stands(reaction.id, reaction.pubkey):
                reactors.setdefault(reactions.emoji_of(reaction), set()).add(reaction.pubkey)
        replies = self._standing_replies(message.id)
        return Post(
            self._edited(message),
            tuple((emoji, len(keys)) for emoji, keys in reactors.items()),
            len(replies),
            self._edited(replies[-1]) if replies else None,
            self.typists(message.id) if self._typing else (),
        )
