"""One channel's messages, with edits, deletions and reactions applied in any order of arrival."""

import time
from bisect import bisect_left, insort
from collections import defaultdict
from typing import Any

from buzz_core.client.state.entries import BY_ORDER, EntryList, Post
from buzz_core.client.state.job_trees import JobTrees
from buzz_core.client.storage.cache import END_OF_TIME
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents.directory import QUEUED, WORKING
from buzz_core.protocol.chat import presence, reactions
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.chat.system import SystemLine
from buzz_core.protocol.kinds import DELETE_KINDS, JOB_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES, Role

MAX_UNREAD = 100
"""Counting stops here."""
UNREAD: tags.Order = (0, 0, "")
"""The read mark of a channel that was never opened."""

_VOTES = {reactions.UP: 1, reactions.DOWN: -1}


class Conversation:
    def __init__(self, channel: Channel, me: str) -> None:
        self.channel = channel
        self._me = me
        self.members: dict[str, Role] = {}
        self.read_up_to = UNREAD
        self.outbox_entries: list[OutboxEntry] = []
        self.is_current = False
        """Whether it is followed live, with no gap before."""
        self.revision = 0
        """Rises with each event that is applied."""
        self._typing: dict[str, tuple[str | None, float]] = {}
        self.unload()

    def unload(self) -> None:
        """Drop every event from memory. The cache still has them."""
        self.loaded = False
        """Whether the newest page of history is loaded."""
        self.complete = False
        """Whether the oldest page is loaded."""
        self.loaded_from = END_OF_TIME
        self.jobs = JobTrees(self._is_undeleted)
        self._seen: set[str] = set()
        self._canvas: Event | None = None
        self._messages: dict[str, Message] = {}
        self._from_others: list[Message] = []
        self._timeline: list[Message | SystemLine] = []
        self._replies: defaultdict[str, list[Message]] = defaultdict(list)
        self._changes: defaultdict[tuple[int, str], list[Event]] = defaultdict(list)
        self._retracted: set[tuple[str, str]] = set()
        self._moderated: set[str] = set()
        self._deleted: set[str] = set()

    @property
    def id(self) -> str:
        return self.channel.id

    @property
    def is_direct(self) -> bool:
        return bool(self.channel.participants)

    @property
    def can_manage(self) -> bool:
        return self.members.get(self._me) in ADMIN_ROLES

    @property
    def events_held(self) -> int:
        return len(self._seen)

    @property
    def canvas(self) -> Canvas | None:
        return Canvas.parse(self._canvas) if self._canvas else None

    def timeline(self) -> EntryList:
        return EntryList(self._timeline, self._unsent(None), self._post)

    def thread(self, root: str) -> EntryList:
        """Return the root and then its replies, or nothing if the root is gone."""
        if root not in self._messages:
            return EntryList((), (), self._post)
        stored = [self._messages[root], *self._replies.get(root, ())]
        return EntryList(stored, self._unsent(root), self._post)

    def post(self, message_id: str) -> Post | None:
        return self._post(message) if (message := self._messages.get(message_id)) else None

    def messages_after(self, message: Message, author: str) -> list[Message]:
        """Return what someone has written since a message, in the place where it is answered."""
        is_inline = self.is_direct and message.thread is None
        place = self._from_others if is_inline else self._replies.get(message.root, [])
        start = bisect_left(place, message.order, key=BY_ORDER)
        return [each for each in place[start : start + MAX_UNREAD] if each.author == author]

    def has_followed_up(self, notice: Message, author: str) -> bool:
        """Say whether someone has written to a notice's author in its thread since."""
        later = self.messages_after(notice, author) if notice.thread else ()
        return any(notice.author in each.mentions for each in later)

    def was_deleted(self, message_id: str) -> bool:
        return message_id in self._deleted and message_id not in self._messages

    def latest_root(self) -> str | None:
        """Return the thread that was last written in."""
        held = (message for message in self._messages.values() if message.root in self._messages)
        latest = max(held, key=BY_ORDER, default=None)
        return latest.root if latest else None

    def unread(self) -> list[Message]:
        """Return what others wrote after the read mark, oldest first."""
        start = bisect_left(self._from_others, self.read_up_to, key=BY_ORDER)
        return self._from_others[max(start, len(self._from_others) - MAX_UNREAD) :]

    def mark_after_all(self) -> tags.Order:
        """Return the read mark that leaves nothing unread."""
        if not self._from_others:
            return UNREAD
        seconds, milliseconds, _ = self._from_others[-1].order
        return (seconds, milliseconds + 1, "")

    def is_timeline_line(self, event: Event) -> bool:
        """Whether an event is a line of the timeline, and not a reply or an amendment."""
        return event.kind == Kind.SYSTEM or (event.kind in MESSAGE_KINDS and not Thread.of(event))

    def own_reaction(self, message_id: str, emoji: str) -> Event | None:
        mine = self._changes_to(Kind.REACTION, message_id, self._me)
        return next((each for each in mine if reactions.emoji_of(each) == emoji), None)

    def own_votes(self, message_id: str) -> list[Event]:
        return self._changes_to(Kind.VOTE, message_id, self._me)

    def edits_of(self, message: Message) -> list[Event]:
        return self._changes_to(Kind.EDIT, message.id, message.author)

    def typists(self, root: str | None) -> tuple[str, ...]:
        """Return who is writing in a thread, or at the top level."""
        return tuple(key for key, where in self.typing().items() if where == root)

    def typing(self) -> dict[str, str | None]:
        if not self._typing:
            return {}
        now = time.monotonic()
        return {key: root for key, (root, until) in self._typing.items() if until > now}

    def note_typing(self, signal: Event) -> None:
        thread = Thread.of(signal)
        until = time.monotonic() + presence.TYPING_LIFETIME_SECONDS
        self._typing[signal.pubkey] = (thread.root if thread else None, until)

    def apply(self, event: Event) -> bool:
        """Apply a stored event, and return whether it was new."""
        if event.id in self._seen:
            return False
        self._seen.add(event.id)
        self.revision += 1
        if event.kind in MESSAGE_KINDS:
            self._add(Message.parse(event))
        elif event.kind in DELETE_KINDS:
            self._delete(event)
        elif event.kind in JOB_KINDS:
            self.jobs.add(event)
        elif event.kind == Kind.SYSTEM and (line := SystemLine.parse(event)):
            insort(self._timeline, line, key=BY_ORDER)
        elif event.kind == Kind.CANVAS and event.supersedes(self._canvas):
            self._canvas = event
        elif target := reactions.target_of(event):
            insort(self._changes[event.kind, target], event, key=tags.order_of)
        return True

    def _add(self, message: Message) -> None:
        self._typing.pop(message.author, None)
        if self._is_undeleted(message.id, message.author):
            self._messages[message.id] = message
            for listing in self._listings_of(message):
                insort(listing, message, key=BY_ORDER)

    def _delete(self, deletion: Event) -> None:
        # An agent takes back its reactions when its turn ends; no other signal says so.
        self._typing.pop(deletion.pubkey, None)
        for target in tags.targets_of(deletion):
            if deletion.kind == Kind.MODERATE:
                self._moderated.add(target)
            else:
                self._retracted.add((target, deletion.pubkey))
            self._deleted.add(target)
            self.jobs.on_deletion(target)
            if self._canvas and not self._is_undeleted(self._canvas.id, self._canvas.pubkey):
                self._canvas = None
            message = self._messages.get(target)
            if message and not self._is_undeleted(target, message.author):
                del self._messages[target]
                for listing in self._listings_of(message):
                    del listing[bisect_left(listing, message.order, key=BY_ORDER)]

    def _listings_of(self, message: Message) -> list[list[Any]]:
        thread = message.thread
        listings: list[list[Any]] = [self._replies[thread.root]] if thread else []
        if thread is None or (message.broadcast and thread.parent == thread.root):
            listings.append(self._timeline)
        is_mine = self._me in (message.author, message.actor)
        return listings if is_mine else [*listings, self._from_others]

    def _unsent(self, root: str | None) -> list[Post]:
        return [
            Post(entry.as_message(self._me), outbox_entry=entry, is_late=entry.is_late)
            for entry in self.outbox_entries
            if entry.thread_root == root and not (entry.event and entry.event.id in self._seen)
        ]

    def _is_undeleted(self, event_id: str, author: str) -> bool:
        return event_id not in self._moderated and (event_id, author) not in self._retracted

    def _changes_to(self, kind: Kind, target: str, author: str | None = None) -> list[Event]:
        """Return the edits, reactions or votes on a message that have not been deleted."""
        changes = self._changes.get((kind, target), ())
        return [
            e for e in changes if author in (None, e.pubkey) and self._is_undeleted(e.id, e.pubkey)
        ]

    def _edited(self, message: Message) -> Message:
        edits = self.edits_of(message)
        return message.after(edits[-1]) if edits else message

    def _post(self, message: Message) -> Post:
        reactors: dict[str, set[str]] = {}
        for reaction in self._changes_to(Kind.REACTION, message.id):
            reactors.setdefault(reactions.emoji_of(reaction), set()).add(reaction.pubkey)
        # A relay keeps every vote, so only each voter's last one counts.
        votes = {
            e.pubkey: _VOTES.get(e.content, 0) for e in self._changes_to(Kind.VOTE, message.id)
        }
        replies = self._replies.get(message.id, ())
        return Post(
            self._edited(message),
            tuple((emoji, len(keys)) for emoji, keys in reactors.items()),
            len(replies),
            self._edited(replies[-1]) if replies else None,
            self.typists(message.id),
            tuple((key, x) for x in (QUEUED, WORKING) for key in sorted(reactors.get(x, ()))),
            sum(votes.values()),
            votes.get(self._me, 0),
            len(self.jobs.open_in(message.id)),
        )
