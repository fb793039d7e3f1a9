"""Private reminders (NIP-ER), with the fields that Buzz's desktop and mobile apps write."""

import random
import re
import secrets
import time
from typing import Literal, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

MAX_AHEAD_SECONDS = 365 * 86_400
MAX_NOTE_CHARACTERS = 2000

_DUE = "not_before"
_SECONDS = re.compile(r"0|[1-9][0-9]{0,15}")
_KEPT_DAYS = (30, 90)


class Target(msgspec.Struct, frozen=True, rename="camel"):
    event_id: str
    channel_id: str
    preview: str
    author_pubkey: str

    @classmethod
    def of(cls, message: Message) -> Self:
        return cls(message.id, message.channel, one_line(message.text, 100), message.author)


class _Content(msgspec.Struct, omit_defaults=True):
    status: Literal["pending", "done", "cancelled"]
    target: Target | None = None
    note: str = ""


class Reminder(msgspec.Struct, frozen=True):
    """One that is pending."""

    id: str
    due: int
    note: str = ""
    target: Target | None = None
    written_at: int = 0

    @classmethod
    def new(cls, due: int, note: str, target: Target | None) -> Self:
        if not (target or note.strip()):
            raise InvalidInput("Say what to remind you of.")
        if len(note) > MAX_NOTE_CHARACTERS:
            raise InvalidInput(f"A note can have {MAX_NOTE_CHARACTERS:,} characters. Shorten it.")
        return cls(secrets.token_hex(16), due, note.strip(), target)

    @classmethod
    def decrypt(cls, event: Event, keys: Keys) -> Self | None:
        """Return `None` for one that is done, cancelled or malformed."""
        due, id_ = due_at(event), event.value("d")
        if not id_ or due is None:
            return None
        content = nip44.decrypt_json(event, keys, _Content)
        if content is None or content.status != "pending" or not (content.target or content.note):
            return None
        return cls(id_, due, content.note, content.target, event.created_at)

    def record(self, keys: Keys) -> Template:
        if self.due > time.time() + MAX_AHEAD_SECONDS:
            raise InvalidInput("A reminder can be a year ahead at most. Choose an earlier time.")
        return self._template(keys, _Content("pending", self.target, self.note), _DUE, self.due)

    def closed(self, keys: Keys) -> Template:
        """It expires on a random day, so that the relay cannot tell when it was closed by that."""
        expires = int(time.time()) + random.randint(*_KEPT_DAYS) * 86_400
        content = _Content(
            "done" if self.due <= time.time() else "cancelled", self.target, self.note
        )
        return self._template(keys, content, "expiration", expires)

    def _template(self, keys: Keys, content: _Content, tag: str, seconds: int) -> Template:
        fields = (("d", self.id), (tag, str(seconds)), ("alt", "Encrypted reminder"))
        encrypted = nip44.encrypt_json(content, keys, keys.public)
        return Template(Kind.PRIVATE_REMINDER, encrypted, fields).replacing(self.written_at)


def due_at(event: Event) -> int | None:
    due = tags.sole_value(event, _DUE) or ""
    return int(due) if _SECONDS.fullmatch(due) and int(due) < 2**53 else None


def problem_with(event: Event, now: float) -> str | None:
    """Return why a relay refuses a reminder, in the words of Buzz's relay."""
    slots = event.tags_named("d")
    if len(slots) != 1:
        return "duplicate d tag" if slots else "missing d tag"
    if not event.value("d"):
        return "empty d tag"
    if (due := due_at(event)) is None:
        return "malformed not_before" if event.tags_named(_DUE) else None
    if due > now + MAX_AHEAD_SECONDS:
        return "not_before too far in future"
    expires = event.value("expiration") or ""
    is_too_early = _SECONDS.fullmatch(expires) and int(expires) <= due
    return "expiration before not_before" if is_too_early else None


def is_named_by(deletion: Event) -> bool:
    """Whether a deletion says that its target is a reminder."""
    return str(Kind.PRIVATE_REMINDER.value) in deletion.values("k")


def of(key: str) -> Filter:
    return Filter(kinds=[Kind.PRIVATE_REMINDER], authors=[key])
