"""NIP-OA: an owner's signed attestation that a key is their agent."""

import hashlib
import re
from collections.abc import Sequence
from typing import Self

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr.event import Event, Tag
from buzz_core.nostr.keys import Keys, is_hex_id, verify_signature

_TAG = "auth"
_CLAUSE = re.compile(r"(kind=|created_at<|created_at>)(0|[1-9][0-9]{0,9})")
_SIGNATURE = re.compile(r"[0-9a-f]{128}")


class Attestation(msgspec.Struct, frozen=True):
    owner: str
    conditions: str
    signature: str

    @classmethod
    def issue(cls, owner: Keys, agent: str, conditions: str = "") -> Self:
        signature = owner.sign(digest(agent, conditions))
        return cls.verify((_TAG, owner.public, conditions, signature), agent)

    @classmethod
    def verify(cls, tag: Sequence[str], agent: str) -> Self:
        """Check a tag's syntax and signature. Its conditions are tested by `covers`."""
        if len(tag) != 4 or tag[0] != _TAG or not is_hex_id(tag[1]):
            raise InvalidInput('An auth tag is ["auth", owner key, conditions, signature].')
        _, owner, conditions, signature = tag
        _clauses(conditions)
        if owner == agent:
            raise InvalidInput("An agent cannot be its own owner. Give it a key of its own.")
        signed = digest(agent, conditions)
        if not _SIGNATURE.fullmatch(signature) or not verify_signature(owner, signed, signature):
            raise InvalidInput("The auth tag was not signed for this key. Ask its owner for one.")
        return cls(owner, conditions, signature)

    @classmethod
    def from_json(cls, text: str, agent: str) -> Self:
        return cls.verify(json_text.decode_or_none(text, list[str]) or [], agent)

    @classmethod
    def carried_by(cls, event: Event) -> Self | None:
        """Return the event's attestation if it has exactly one, signed for its author."""
        tags = event.tags_named(_TAG)
        try:
            return cls.verify(tags[0], event.pubkey) if len(tags) == 1 else None
        except InvalidInput:
            return None

    @property
    def tag(self) -> Tag:
        return (_TAG, self.owner, self.conditions, self.signature)

    def to_json(self) -> str:
        return json_text.encode(self.tag)

    def covers(self, created_at: int, kind: int | None = None) -> bool:
        """Test the conditions. Admission to a relay passes no kind, and tests only the time."""
        for test, bound in _clauses(self.conditions):
            if test == "kind=":
                holds = kind in (None, bound)
            elif test == "created_at<":
                holds = created_at < bound
            else:
                holds = created_at > bound
            if not holds:
                return False
        return True


def owner_of(event: Event) -> str | None:
    """Return the verified owner of an event's author, if the event proves one."""
    attestation = Attestation.carried_by(event)
    if attestation and attestation.covers(event.created_at, event.kind):
        return attestation.owner
    return None


def digest(agent: str, conditions: str) -> bytes:
    return hashlib.sha256(f"nostr:agent-auth:{agent}:{conditions}".encode()).digest()


def _clauses(conditions: str) -> list[tuple[str, int]]:
    clauses = []
    for clause in conditions.split("&") if conditions else ():
        match = _CLAUSE.fullmatch(clause)
        if not match or int(match[2]) >= (2**16 if match[1] == "kind=" else 2**32):
            raise InvalidInput(
                "An auth tag's conditions are kind=N, created_at<T or created_at>T, joined by &."
            )
        clauses.append((match[1], int(match[2])))
    return clauses
