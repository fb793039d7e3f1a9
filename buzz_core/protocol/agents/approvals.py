"""An agent's request for its owner's permission, stored and encrypted to the owner.

It is NIP-78 application data, which Buzz's relay also stores. The agent replaces the event to
record the outcome.
"""

import secrets
import time
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from buzz_core.errors import BuzzError
from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.nostr.event import HexId, Timestamp
from buzz_core.protocol import tags
from buzz_core.protocol.agents.questions import QuestionField
from buzz_core.protocol.kinds import Kind

MAX_WAIT_SECONDS = 3600

_LABEL = "buzz-tui:approval"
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
    """A question's form. Its answers go in a control frame, since they may be private."""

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
        peer = event.pubkey if event.pubkey != reader.public else event.value(tags.PERSON) or ""
        try:
            text = nip44.decrypt(event.content, nip44.conversation_key(reader, peer))
            approval = msgspec.json.decode(text, type=cls)
        except (BuzzError, msgspec.DecodeError, RecursionError):
            return None
        return approval if approval.agent == event.pubkey else None

    def encrypt(self, agent: Keys, owner: str) -> Template:
        text = msgspec.json.encode(self).decode()
        content = nip44.encrypt(text, nip44.conversation_key(agent, owner))
        fields = (("d", f"{_LABEL}:{self.public_id}"), ("t", _LABEL), (tags.PERSON, owner))
        return Template(Kind.APP_DATA, content, fields)


def is_request(event: Event) -> bool:
    return event.value("t") == _LABEL


def new_id() -> str:
    return "".join(secrets.choice(_ID_ALPHABET) for _ in range(2 * _PUBLIC_ID_LENGTH))


def public_id(id_: str) -> str:
    """Return the part of an id that the channel sees. It is enough to deny."""
    return id_[:_PUBLIC_ID_LENGTH]


def addressed_to(owner: str, since: int) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], tags={tags.PERSON: [owner], "t": [_LABEL]}, since=since)


def made_by(agent: str, since: int) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"t": [_LABEL]}, since=since)
