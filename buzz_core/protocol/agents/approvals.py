"""An agent's request for its owner's permission, stored and encrypted to the owner.

It is NIP-78 application data, which Buzz's relay also stores. The agent replaces the event to
record the outcome.
"""

import secrets
import time
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.nostr.event import HexId, Timestamp
from buzz_core.protocol import tags
from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.agents.questions import QuestionField
from buzz_core.protocol.kinds import Kind

NEVER = 2**40
"""The `expires_at` of an approval that waits for as long as it takes."""

_LABEL = "buzz-tui:approval"
_WAITING = f"{_LABEL}:waiting"
_ID_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
_PUBLIC_ID_LENGTH = 5


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    ALLOWED = "allowed"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class ApprovalKind(StrEnum):
    ACTION = "action"
    PLAN = "plan"
    QUESTION = "question"


class Scope(StrEnum):
    ONCE = "once"
    THREAD = "thread"
    ALWAYS = "always"


class FileChange(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    """Relative if it is in the agent's folder."""
    diff: str = ""
    """Unified hunks, numbered as in the file."""
    new_text: str | None = None
    """In place of `diff`, all of a file that is not there yet."""


class Approval(msgspec.Struct, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9]{1,16}\Z")]
    """Only this allows it. It is encrypted with the action, so nobody has it unseen."""
    agent: HexId
    channel: str
    thread_root: HexId
    title: str
    action: str
    """Exactly what would run or change. For a plan it is Markdown, and for a question its text."""
    expires_at: Timestamp
    outcome: ApprovalStatus = ApprovalStatus.PENDING
    arguments: str = ""
    """A command's other arguments, such as its variables: one on each line, as JSON."""
    asked_by: HexId | None = None
    """Who started the turn."""
    kind: ApprovalKind = ApprovalKind.ACTION
    fields: tuple[QuestionField, ...] = ()
    """A question's form."""
    is_command: bool = False
    """Whether `action` is a shell's command line."""
    changes: tuple[FileChange, ...] = ()
    """An edit. `action` then names its files, and `arguments` has what these do not show."""
    permits: tuple[Permit, ...] = ()
    """What a rule made from it would permit. With none, it can be allowed only once."""
    asked_at: Timestamp = 0
    scope: Scope = Scope.ONCE
    """For how long it was allowed."""
    is_unsandboxed: bool = False
    """Whether the agent runs with no sandbox, so that nothing else holds the action back."""

    @property
    def public_id(self) -> str:
        return public_id(self.id)

    @property
    def is_pending(self) -> bool:
        return self.outcome is ApprovalStatus.PENDING and self.expires_at > time.time()

    @classmethod
    def decrypt(cls, event: Event, reader: Keys) -> Self | None:
        """Decrypt a request, as its owner or its agent.

        Return `None` if it is not one, or speaks for another agent.
        """
        approval = nip44.decrypt_json(event, reader, cls, recipient=event.value(tags.PERSON))
        return approval if approval and approval.agent == event.pubkey else None

    def encrypt(self, agent: Keys, owner: str) -> Template:
        text = msgspec.json.encode(self).decode()
        content = nip44.encrypt(text, nip44.conversation_key(agent, owner))
        fields = (("d", f"{_LABEL}:{self.public_id}"), ("t", _LABEL), (tags.PERSON, owner))
        label = _WAITING if self.outcome is ApprovalStatus.PENDING else _label_of(self.thread_root)
        return Template(Kind.APP_DATA, content, (*fields, ("t", label)))


def is_request(event: Event) -> bool:
    return event.value("t") == _LABEL


def new_id() -> str:
    return "".join(secrets.choice(_ID_ALPHABET) for _ in range(2 * _PUBLIC_ID_LENGTH))


def public_id(id_: str) -> str:
    """Return the part of an id that the channel sees. It is enough to deny."""
    return id_[:_PUBLIC_ID_LENGTH]


def addressed_to(owner: str, since: int) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], tags={tags.PERSON: [owner], "t": [_LABEL]}, since=since)


def waiting_for(owner: str, agent: str | None = None) -> Filter:
    """However old they are."""
    wanted = {tags.PERSON: [owner], "t": [_WAITING]}
    return Filter(kinds=[Kind.APP_DATA], authors=[agent] if agent else None, tags=wanted)


def closed_in(owner: str, thread_roots: Iterable[str]) -> Filter:
    wanted = {tags.PERSON: [owner], "t": [*map(_label_of, thread_roots)]}
    return Filter(kinds=[Kind.APP_DATA], tags=wanted)


def _label_of(thread_root: str) -> str:
    return f"{_LABEL}:{thread_root[:16]}"


def made_by(agent: str, since: int) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"t": [_LABEL]}, since=since)
