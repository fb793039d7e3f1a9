"""Messages, their threads, and the edits and deletes that change them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from typing import Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.chat.media import MAX_FILES, File
from buzz_core.protocol.kinds import FORUM_KINDS, MESSAGE_KINDS, Kind

MAX_TEXT_BYTES = 65_536
MAX_MENTIONS = 50
MAX_THREAD_DEPTH = 100

_NOTICE = "notice"
_WORKFLOW_NAME = "workflow_name"
_BROADCAST = ("broadcast", "1")

OwnerOf = Callable[[str], str | None]
"""Returns the owner that an agent's profile proves."""


class RequestStatus(StrEnum):
    ASKING = "asking"
    DELAYED = "delayed"
    PAUSED = "paused"
    FAILED = "failed"
    REFUSED = "refused"
    SPENT = "spent"
    CANCELLED = "cancelled"


class Thread(msgspec.Struct, frozen=True):
    """Where a reply goes."""

    root: str
    parent: str

    @classmethod
    def of(cls, event: Event) -> Self | None:
        marked = {tag[3]: tag[1] for tag in event.tags_named(tags.TARGET) if len(tag) > 3}
        if "reply" not in marked:
            return None
        return cls(marked.get("root", marked["reply"]), marked["reply"])

    @classmethod
    def under(cls, root: str) -> Self:
        return cls(root, root)

    @classmethod
    def answering(cls, parent: Event) -> Self:
        thread = cls.of(parent)
        return cls(thread.root if thread else parent.id, parent.id)


def thread_tags(thread: Thread | None) -> list[Tag]:
    if thread is None:
        return []
    root, reply = (tags.TARGET, thread.root, "", "root"), (tags.TARGET, thread.parent, "", "reply")
    # Unlike NIP-10, Buzz marks a direct answer to the root as "reply" alone.
    return [reply] if thread.root == thread.parent else [root, reply]


@dataclass(frozen=True, slots=True)
class Message:
    id: str
    channel: str
    author: str
    text: str
    order: tags.Order
    thread: Thread | None
    mentions: tuple[str, ...]
    broadcast: bool
    is_notice: bool
    """Whether an agent's harness wrote this about the agent, and not the agent's model."""
    is_diff: bool = False
    editor: str | None = None
    """Who last edited it: its author or, for an agent's, the owner."""
    files: tuple[File, ...] = ()
    takes_votes: bool = False
    status: RequestStatus | None = None
    """For a notice, what it says has become of the request."""
    actor: str | None = None
    """Whose action a relay's message reports. Anyone can write this, so it proves nothing."""
    workflow: str | None = None
    """The name of the workflow that posted it. It counts only if the relay is the author."""
    starts_huddle: bool = False
    """A huddle's start stands in the timeline as a message does, and has a thread."""

    @classmethod
    def parse(cls, event: Event) -> Self:
        return cls(
            id=event.id,
            channel=tags.channel_of(event) or "",
            author=event.pubkey,
            text="Started a huddle" if event.kind == Kind.HUDDLE_STARTED else event.content,
            order=tags.order_of(event),
            thread=Thread.of(event),
            mentions=tuple(tags.people_of(event)),
            broadcast=is_broadcast(event),
            is_diff=event.kind == Kind.DIFF,
            is_notice=bool(event.tags_named(_NOTICE)),
            files=File.all_of(event),
            status=next((x for x in RequestStatus if (_NOTICE, "harness", x) in event.tags), None),
            takes_votes=event.kind in FORUM_KINDS,
            actor=event.value(tags.ACTOR),
            workflow=event.value(_WORKFLOW_NAME),
            starts_huddle=event.kind == Kind.HUDDLE_STARTED,
        )

    def at(self, order: tags.Order) -> Self:
        return replace(self, order=order)

    def below(self, parent: "Message") -> Self:
        """Put a reply that is dated before its question right after that."""
        if self.order > parent.order:
            return self
        seconds, milliseconds, rest = parent.order
        return self.at(
            (seconds, milliseconds, f"{rest} {self.order[0]:012}{self.order[1]:03}{self.id}")
        )

    def after(self, edit: Event) -> Self:
        return replace(self, text=edit.content, files=File.all_of(edit), editor=edit.pubkey)

    def mentioning(self, keys: Iterable[str]) -> Self:
        return replace(self, mentions=tuple(dict.fromkeys((*self.mentions, *keys))))

    @property
    def edited(self) -> bool:
        return self.editor is not None

    @property
    def corrected_by(self) -> str | None:
        """The agent's owner, if the text is theirs."""
        return None if self.editor == self.author else self.editor

    @property
    def created_at(self) -> int:
        return self.order[0]

    @property
    def root(self) -> str:
        """The thread that an answer to this message belongs in."""
        return self.thread.root if self.thread else self.id


def in_reading_order(replies: Iterable[Event]) -> list[Event]:
    """Oldest first, but no reply before its question."""
    by_id = {event.id: event for event in replies}

    @cache
    def placed(id_: str) -> Message:
        message = Message.parse(by_id[id_])
        parent = message.thread.parent if message.thread else None
        return message.below(placed(parent)) if parent in by_id else message

    return sorted(by_id.values(), key=lambda event: placed(event.id).order)


def post(
    channel: str,
    text: str,
    *,
    thread: Thread | None = None,
    mentions: Sequence[str] = (),
    broadcast: bool = False,
    kind: int = Kind.MESSAGE,
    files: Sequence[File] = (),
) -> Template:
    if kind not in (Kind.MESSAGE, Kind.FORUM_POST, Kind.FORUM_COMMENT):
        raise InvalidInput("A message's kind is 9, 45001 (forum post) or 45003 (forum comment).")
    if kind == Kind.FORUM_COMMENT and thread is None:
        raise InvalidInput("A forum comment must reply to a post. Name the post.")
    people = [(tags.PERSON, key) for key in dict.fromkeys(mentions)]
    if len(people) > MAX_MENTIONS:
        raise InvalidInput(f"A message can mention at most {MAX_MENTIONS} members.")
    flags = [_BROADCAST] if broadcast else []
    fields = (*thread_tags(thread), *people, *flags, *_file_tags(files))
    return tags.in_channel(kind, channel, _checked(text), *fields)


def from_workflow(message: Template, name: str) -> Template:
    return message.with_tags((_WORKFLOW_NAME, name))


def kind_for(thread: Thread | None, *, in_forum: bool) -> Kind:
    if in_forum:
        return Kind.FORUM_COMMENT if thread else Kind.FORUM_POST
    return Kind.MESSAGE


def as_notice(message: Template, status: RequestStatus | None = None) -> Template:
    """Mark a harness's status line. Clients that do not know the tag show a plain message."""
    tag = (_NOTICE, "harness", status.value) if status else (_NOTICE, "harness")
    return message.with_tags(tag)


def edit(
    channel: str, target: str, text: str, files: Sequence[File] = (), earlier: Sequence[Event] = ()
) -> Template:
    """It replaces the files as well as the text, and outdates the `earlier` edits by any clock."""
    fields = ((tags.TARGET, target), *_file_tags(files))
    template = tags.in_channel(Kind.EDIT, channel, _checked(text), *fields)
    return tags.placed_after(max(earlier, key=tags.order_of), template) if earlier else template


def retract(target: str) -> Template:
    """Delete one's own event, leaving no system line."""
    return Template(Kind.DELETE, tags=((tags.TARGET, target),))


def moderate(channel: str, target: str) -> Template:
    """Delete a message as its author, their owner or an admin, leaving a notice in the channel."""
    return tags.in_channel(Kind.MODERATE, channel, "", (tags.TARGET, target))


def may_change(key: str, author: str, owner_of: OwnerOf) -> bool:
    """Whether a key's edit or deletion of an author's message counts."""
    return key == author or key == owner_of(author)


def may_delete(deletion: Event, author: str, owner_of: OwnerOf) -> bool:
    """The relay has checked who may moderate."""
    return deletion.kind == Kind.MODERATE or may_change(deletion.pubkey, author, owner_of)


def is_broadcast(reply: Event) -> bool:
    return reply.value("broadcast") == "1"


def gives_public_reason(deletion: Event) -> bool:
    return bool(deletion.tags_named("public_reason"))


def addresses_deleted_by(deletion: Event) -> list[str]:
    """Return the `kind:author:slot` addresses of the replaceable events that a deletion names."""
    return deletion.values("a")


def by_id(*ids: str) -> Filter:
    return Filter(ids=ids)


def replies_to(channel: str, root: str) -> Filter:
    return Filter(kinds=MESSAGE_KINDS, tags={tags.CHANNEL: [channel], tags.TARGET: [root]})


def edits_of(ids: Iterable[str]) -> Filter:
    return Filter(kinds=[Kind.EDIT], tags={tags.TARGET: list(ids)})


def authors_versions(edit: Event, found: Iterable[Event]) -> tuple[Event, list[Event]] | None:
    """Return an edit's message and its author's edits, oldest first. `None` for another's edit."""
    target, place = tags.targets_of(edit)[-1:], (edit.pubkey, tags.channel_of(edit))
    own = [x for x in (*found, edit) if (x.pubkey, tags.channel_of(x)) == place]
    message = next((x for x in own if [x.id] == target and x.kind in MESSAGE_KINDS), None)
    edits = (x for x in own if x.kind == Kind.EDIT and tags.targets_of(x)[-1:] == target)
    return (message, sorted(edits, key=tags.order_of)) if message else None


def written_by(author: str, channel: str, since: int) -> Filter:
    return Filter(
        kinds=MESSAGE_KINDS, authors=[author], tags={tags.CHANNEL: [channel]}, since=since
    )


def check_size(text: str, noun: str) -> str:
    size = len(text.encode(errors="replace"))
    if size > MAX_TEXT_BYTES:
        raise InvalidInput(
            f"The {noun} is {size:,} bytes; the limit is {MAX_TEXT_BYTES:,}. Shorten or split it."
        )
    return text


def _file_tags(files: Sequence[File]) -> list[Tag]:
    if len(files) > MAX_FILES:
        raise InvalidInput(f"A message can carry at most {MAX_FILES} files. Split it.")
    return [file.imeta() for file in files]


def _checked(text: str) -> str:
    if not text.strip():
        raise InvalidInput("The message is empty. Write something first.")
    return check_size(text, "message")
