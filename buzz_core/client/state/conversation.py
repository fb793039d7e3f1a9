"""One channel's messages, with edits, deletions and reactions applied in any order of arrival."""

import time
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from buzz_core.client.state.entries import BY_ORDER, AnswerLine, Caption, EntryList, Post
from buzz_core.client.state.huddles import HuddleList
from buzz_core.client.state.job_trees import JobTrees
from buzz_core.client.state.mark_table import UNREAD, MarkTable
from buzz_core.client.storage.cache import END_OF_TIME, MessagePlace
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.nostr import Event, nipoa
from buzz_core.protocol import tags
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.directory import QUEUED, WORKING, CommandVerb, OwnerCommand
from buzz_core.protocol.chat import huddles, presence, reactions
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Message, RequestStatus, Thread, may_change
from buzz_core.protocol.chat.system import SystemLine
from buzz_core.protocol.kinds import DELETE_KINDS, HUDDLE_KINDS, JOB_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from buzz_core.protocol.people.profiles import Profile

MAX_UNREAD = 100
"""Counting stops here."""

_VOTES = {reactions.UP: 1, reactions.DOWN: -1}


class Conversation:
    def __init__(
        self,
        channel: Channel,
        me: str,
        profile_of: Callable[[str], Profile] = Profile.unknown,
        marks: MarkTable | None = None,
    ) -> None:
        self.channel = channel
        self._me = me
        self._profile_of = profile_of
        self.members: dict[str, Role] = {}
        self.marks = marks or MarkTable()
        self.latest = UNREAD
        """Where the last message that it has held stands."""
        self.outbox_entries: list[OutboxEntry] = []
        self.is_current = False
        """Whether it is followed live, with no gap before."""
        self.revision = 0
        """Rises with each event that is applied, and when its read marks move."""
        self._typing: dict[str, tuple[str | None, float]] = {}
        self._answers: dict[str, dict[str, AnswerLine]] = {}
        self.huddles = HuddleList()
        self.captions: list[Caption] = []
        """In a huddle's room. The cache has none, so they outlast `unload`."""
        self.unload()

    def unload(self) -> None:
        """Drop every event from memory. The cache still has them."""
        self.revision += 1
        self.loaded = False
        """Whether the newest page of history is loaded."""
        self.complete = False
        """Whether the oldest page is loaded."""
        self.loaded_from = END_OF_TIME
        self.jobs = JobTrees(self._is_undeleted)
        self.places: dict[str, MessagePlace] = {}
        """By id, for messages that do not stand at their own date. Set before they are applied."""
        self._seen: set[str] = set()
        self._canvas: Event | None = None
        self._messages: dict[str, Message] = {}
        self._from_others: list[Message] = []
        self._timeline: list[Message | SystemLine | Caption] = [*self.captions]
        self._replies: defaultdict[str, list[Message]] = defaultdict(list)
        self._before_parent: defaultdict[str, list[str]] = defaultdict(list)
        """By parent: the replies that were applied before it."""
        self._asides: defaultdict[str | None, list[Message]] = defaultdict(list)
        """By thread: the lines that ask for or give an approval, which are not chat."""
        self._aside_ids: set[str] = set()
        self._changes: defaultdict[tuple[int, str], list[Event]] = defaultdict(list)
        self._retracted: set[tuple[str, str]] = set()
        self._moderated: set[str] = set()
        self._deleted: set[str] = set()
        self._attested: dict[str, Event] = {}
        """By author: a message that names an owner. It is verified only if that matters."""
        self._attested_owners: dict[str, str | None] = {}

    @property
    def id(self) -> str:
        return self.channel.id

    @property
    def is_direct(self) -> bool:
        return bool(self.channel.participants)

    @property
    def is_huddle_room(self) -> bool:
        return huddles.is_room(self.channel)

    @property
    def can_manage(self) -> bool:
        return self.members.get(self._me) in ADMIN_ROLES

    @property
    def is_mine(self) -> bool:
        """Whether I own it, or an agent of mine does."""
        owners = (key for key, role in self.members.items() if role is Role.OWNER)
        return any(self._me in (key, self._owner_of(key)) for key in owners)

    @property
    def read_up_to(self) -> tags.Order:
        return self.marks[self.id]

    @property
    def unread_mark(self) -> int:
        """0, or a number that rises each time that I mark the channel unread."""
        return self.marks.unread_mark(self.id)

    @property
    def events_held(self) -> int:
        return len(self._seen)

    @property
    def canvas(self) -> Canvas | None:
        return Canvas.parse(self._canvas) if self._canvas else None

    def timeline(self) -> EntryList:
        if not (self.is_direct and self._answers):
            return EntryList(self._timeline, self._unsent(None), self._post)
        stored: list[Message | SystemLine | Caption | AnswerLine] = [*self._timeline]
        for root in self._answers:
            for line in self._answers_to(root, inline=True):
                insort(stored, line, key=BY_ORDER)
        return EntryList(stored, self._unsent(None), self._post)

    def thread(self, root: str) -> EntryList:
        """Return the root and then its replies, or nothing if the root is gone."""
        if root not in self._messages:
            return EntryList((), (), self._post)
        stored: list[Message | AnswerLine] = [self._messages[root], *self._replies.get(root, ())]
        for line in self._answers_to(root, inline=False):
            insort(stored, line, lo=1, key=BY_ORDER)
        return EntryList(stored, self._unsent(root), self._post)

    def post(self, message_id: str) -> Post | None:
        return self._post(message) if (message := self._messages.get(message_id)) else None

    def order_of(self, message_id: str) -> tags.Order | None:
        return message.order if (message := self._messages.get(message_id)) else None

    def has_seen(self, event_id: str) -> bool:
        return event_id in self._seen

    def placed(self, message: Message) -> Message:
        """Return a message that was parsed elsewhere as it stands here."""
        return self._messages.get(message.id, message)

    def has_rotated(self, owner: str, since: tags.Order, until: tags.Order) -> bool:
        """Whether an owner's `!rotate` is among the latest lines of the timeline in this time."""
        start, end = (bisect_left(self._timeline, x, key=BY_ORDER) for x in (since, until))
        latest = self._timeline[max(start, end - MAX_UNREAD) : end]
        own = (x for x in latest if isinstance(x, Message) and x.author == owner)
        commands = (OwnerCommand.parse(x.text, map(self._profile_of, x.mentions)) for x in own)
        return OwnerCommand(CommandVerb.ROTATE) in commands

    def roots_with_agents(self) -> list[str]:
        """Return the loaded threads in which an agent was asked, or has written."""
        said = ((x.root, (x.author, *x.mentions)) for x in self._messages.values())
        agents = {key for key in self.members if self._profile_of(key).owner}
        return [*{root for root, keys in said if not agents.isdisjoint(keys)}] if agents else []

    def messages_after(self, message: Message, author: str) -> list[Message]:
        """Return what someone has written since a message, in the place where it is answered."""
        is_inline = self.is_direct and message.thread is None
        place = self._from_others if is_inline else self._replies.get(message.root, [])
        said: list[Message] = []
        for listing in (place, self._asides.get(None if is_inline else message.root, [])):
            start = bisect_left(listing, self.placed(message).order, key=BY_ORDER)
            said += (each for each in listing[start : start + MAX_UNREAD] if each.author == author)
        return sorted(said, key=BY_ORDER)

    def is_aside(self, message: Message) -> bool:
        """Whether it only asks for or gives an approval, and so is neither listed nor counted."""
        return message.id in self._aside_ids

    def is_asking(self, agent: str, root: str | None) -> bool:
        """Whether an agent's notice in a thread, or at the top level, says that it waits."""
        asides = self._asides.get(root, ())
        return any(x.author == agent and x.status is RequestStatus.ASKING for x in asides)

    def first_marked(self, root: str, agent: str) -> str | None:
        """Return the message of a thread that an agent works on, or else the first in its queue."""
        ids = [root, *(reply.id for reply in self._replies.get(root, ()))]
        marks = [
            (reactions.emoji_of(reaction), id_)
            for id_ in ids
            for reaction in self._changes_to(Kind.REACTION, id_, agent)
        ]
        return next((id_ for x in (WORKING, QUEUED) for emoji, id_ in marks if emoji == x), None)

    def set_answer(self, approval: Approval, line: AnswerLine | None) -> None:
        lines = self._answers.setdefault(approval.thread_root, {})
        if line:
            lines[approval.id] = line
        else:
            lines.pop(approval.id, None)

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
        """Return what others wrote that I have not read, or have marked unread, oldest first."""
        said, marked = self._from_others, self._marked_from()
        start = bisect_left(said, min(self.read_up_to, marked), key=BY_ORDER)
        latest = said[max(start, len(said) - MAX_UNREAD) :]
        unread = (x for x in latest if x.order >= marked or not self.marks.has_read(x))
        return [self._edited(x) if (Kind.EDIT, x.id) in self._changes else x for x in unread]

    def newly_mentioning_me(self, edit: Event) -> Message | None:
        """Return the message of an applied edit, if that edit is the first to mention me."""
        message = self._messages.get(reactions.target_of(edit) or "")
        if message is None or self._me in message.mentions or edit.pubkey == self._me:
            return None
        mentioning = [x.id for x in self.edits_of(message) if self._me in tags.people_of(x)]
        return self._edited(message) if mentioning == [edit.id] else None

    def is_unread(self, message: Message) -> bool:
        message = self.placed(message)
        return message.order >= self._marked_from() or not self.marks.has_read(message)

    def has_others_from(self, message: Message) -> bool:
        """Whether it, or any message after it, is someone else's."""
        return bool(self._from_others) and self._from_others[-1].order >= self.placed(message).order

    def mark_after_all(self) -> tags.Order:
        """Return the read mark that leaves nothing unread."""
        if not self._from_others:
            return UNREAD
        seconds, milliseconds, _ = self._from_others[-1].order
        return (seconds, milliseconds + 1, "")

    def is_timeline_line(self, event: Event) -> bool:
        """Whether an event is a line of the timeline, and not a reply or an amendment."""
        is_post = event.kind in MESSAGE_KINDS and not Thread.of(event)
        return is_post or event.kind in (Kind.SYSTEM, Kind.HUDDLE_STARTED)

    def own_reactions(self, message_id: str, emoji: str) -> list[Event]:
        mine = self._changes_to(Kind.REACTION, message_id, self._me)
        return [each for each in mine if reactions.is_of(each, emoji)]

    def own_votes(self, message_id: str) -> list[Event]:
        return self._changes_to(Kind.VOTE, message_id, self._me)

    def edits_of(self, message: Message) -> list[Event]:
        edits = self._changes_to(Kind.EDIT, message.id)
        return [x for x in edits if may_change(x.pubkey, message.author, self._owner_of)]

    def can_change(self, message: Message) -> bool:
        """Whether it is mine, or my agent's."""
        return may_change(self._me, message.author, self._owner_of)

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

    def add_caption(self, caption: Caption) -> None:
        insort(self.captions, caption, key=BY_ORDER)
        insort(self._timeline, caption, key=BY_ORDER)

    def apply(self, event: Event) -> bool:
        """Apply a stored event, and return whether it was new."""
        if event.id in self._seen:
            return False
        self._seen.add(event.id)
        self.revision += 1
        if event.kind in MESSAGE_KINDS:
            if event.pubkey not in self._attested and event.tags_named("auth"):
                self._attested[event.pubkey] = event
            self._add(Message.parse(event))
        elif event.kind in DELETE_KINDS:
            self._delete(event)
        elif event.kind in JOB_KINDS:
            self.jobs.add(event)
        elif event.kind == Kind.SYSTEM or event.kind in HUDDLE_KINDS:
            self._add_news(event)
        elif event.kind == Kind.CANVAS and event.supersedes(self._canvas):
            self._canvas = event
        elif target := reactions.target_of(event):
            insort(self._changes[event.kind, target], event, key=tags.order_of)
        return True

    def _marked_from(self) -> tags.Order:
        """A mark as unread always takes in the last message."""
        start = self.marks.unread_from(self.id)
        if start is None or not self._from_others:
            return (END_OF_TIME, 0, "")
        return min(start, self._from_others[-1].order)

    def _add_news(self, event: Event) -> None:
        if event.kind != Kind.SYSTEM:
            if self.huddles.apply(event) and event.kind == Kind.HUDDLE_STARTED:
                self._add(Message.parse(event))
        elif not self.is_huddle_room and (line := SystemLine.parse(event)):  # They say "channel".
            insort(self._timeline, line, key=BY_ORDER)

    def _add(self, message: Message) -> None:
        self._typing.pop(message.author, None)
        if not self._is_deleted(message):
            message = self._messages[message.id] = self._in_place(message)
            self.latest = max(self.latest, message.order)
            if self._is_about_approval(message) and not self._replies.get(message.id):
                self._aside_ids.add(message.id)
            self._list(message)
            root = self._messages.get(message.root)
            if root and self.is_aside(root) and not self.is_aside(message):
                self._unlist(root)  # Or its reply would have no way in.
                self._aside_ids.remove(root.id)
                self._list(root)
            if early := self._before_parent.pop(message.id, None):
                self._move_below(message, early)

    def _in_place(self, message: Message) -> Message:
        if place := self.places.get(message.id):
            message = message.at((*divmod(place.milliseconds, 1000), message.id))
        if message.thread is None:
            return message
        if parent := self._messages.get(message.thread.parent):
            return message.below(parent)
        self._before_parent[message.thread.parent].append(message.id)
        return message

    def _move_below(self, parent: Message, reply_ids: list[str]) -> None:
        for reply in filter(None, map(self._messages.get, reply_ids)):
            if (moved := reply.below(parent)) is not reply:
                self._unlist(reply)
                self._messages[reply.id] = moved
                self._list(moved)
                replies = self._replies.get(reply.root, ())
                self._move_below(
                    moved, [x.id for x in replies if x.thread and x.thread.parent == reply.id]
                )

    def _is_about_approval(self, message: Message) -> bool:
        if message.status is RequestStatus.ASKING:
            return self._profile_of(message.author).owner is not None
        command = OwnerCommand.parse(message.text, map(self._profile_of, message.mentions))
        return bool(command and command.approval_id)

    def _list(self, message: Message) -> None:
        for listing in self._listings_of(message):
            insort(listing, message, key=BY_ORDER)

    def _unlist(self, message: Message) -> None:
        for listing in self._listings_of(message):
            del listing[bisect_left(listing, message.order, key=BY_ORDER)]

    def _answers_to(self, root: str, *, inline: bool) -> Iterator[AnswerLine]:
        """In a DM an answer stands in the timeline, unless a thread had begun by then."""
        if (message := self._messages.get(root)) is None:
            return
        replies = self._replies.get(root)
        for line in self._answers.get(root, {}).values():
            has_thread = replies and replies[0].created_at <= line.created_at
            if inline == (self.is_direct and not has_thread):
                after_root = (message.order[0], message.order[1] + 1, line.order[2])
                yield replace(line, order=max(line.order, after_root))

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
            if message and self._is_deleted(message):
                del self._messages[target]
                self._unlist(message)

    def _listings_of(self, message: Message) -> list[list[Any]]:
        thread = message.thread
        if self.is_aside(message):
            return [self._asides[thread.root if thread else None]]
        listings: list[list[Any]] = [self._replies[thread.root]] if thread else []
        if thread is None or (message.broadcast and thread.parent == thread.root):
            listings.append(self._timeline)
        is_mine = self._me in (message.author, message.actor)
        is_read = is_mine or (message.is_notice and self.is_huddle_room)
        return listings if is_read else [*listings, self._from_others]

    def _unsent(self, root: str | None) -> list[Post]:
        return [
            Post(entry.as_message(self._me), outbox_entry=entry, is_late=entry.is_late)
            for entry in self.outbox_entries
            if entry.thread_root == root and not (entry.event and entry.event.id in self._seen)
        ]

    def _owner_of(self, key: str) -> str | None:
        """An agent may have no profile, and then its messages prove its owner."""
        if owner := self._profile_of(key).owner:
            return owner
        if key in self._attested and key not in self._attested_owners:
            self._attested_owners[key] = nipoa.owner_of(self._attested[key])
        return self._attested_owners.get(key)

    def _is_deleted(self, message: Message) -> bool:
        if message.id not in self._deleted:
            return False
        by_owner = (message.id, self._owner_of(message.author)) in self._retracted
        return by_owner or not self._is_undeleted(message.id, message.author)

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
        return message.after(edits[-1]).mentioning(self._added_by(edits)) if edits else message

    @staticmethod
    def _added_by(edits: list[Event]) -> list[str]:
        return [key for edit in edits for key in tags.people_of(edit)]

    def _post(self, message: Message) -> Post:
        reactors = reactions.reactors(self._changes_to(Kind.REACTION, message.id))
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
            self.huddles.started_by(message.id) if message.starts_huddle else None,
        )
