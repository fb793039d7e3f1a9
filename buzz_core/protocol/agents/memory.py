"""An agent's memory (NIP-AE): named texts that only it and its owner can read."""

import hashlib
import hmac
import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

CORE = "core"
CORE_BYTES = 10_000
"""Advice and no limit: `core` is paid for on every turn."""
_ANCESTORS, _MAX_ANCESTORS, _SHORT_ID = "ancestors", 32, 12
_SLUG = re.compile(r"core|mem(/[a-z0-9][a-z0-9_-]{0,63})+")
_MAX_SLUG_BYTES = 255
_ADDRESS_DOMAIN = b"agent-memory/v1/d-tag\0"


@dataclass(frozen=True)
class MemoryEntry:
    slug: str
    text: str | None
    """`None` marks one that was removed."""
    event: Event

    @property
    def size(self) -> int:
        return len((self.text or "").encode())


@dataclass(frozen=True)
class MemoryCipher:
    """Encrypts and decrypts memory for an agent and its owner. Both derive the same key."""

    agent: str
    owner: str
    key: bytes = field(repr=False)

    @classmethod
    def of_agent(cls, agent: Keys, owner: str) -> Self:
        return cls(agent.public, owner, nip44.conversation_key(agent, owner))

    @classmethod
    def of_owner(cls, owner: Keys, agent: str) -> Self:
        return cls(agent, owner.public, nip44.conversation_key(owner, agent))

    def address(self, slug: str) -> str:
        return hmac.digest(self.key, _ADDRESS_DOMAIN + slug.encode(), "sha256").hex()

    def records(self, slug: str | None = None) -> Filter:
        wanted = {tags.PERSON: [self.owner]} | ({"d": [self.address(slug)]} if slug else {})
        return Filter(kinds=[Kind.MEMORY], authors=[self.agent], tags=wanted)

    def encrypt(self, slug: str, text: str | None, nonce: bytes | None = None) -> Template:
        if slug == CORE and text is None:
            raise InvalidInput("core cannot be removed. To empty it: buzz mem set core ''")
        body = msgspec.json.encode({"slug": slug, _text_field(slug): text})
        if len(body) > nip44.MAX_PLAINTEXT_BYTES:
            raise InvalidInput(
                f"That memory takes {len(body):,} bytes as JSON; the limit is "
                f"{nip44.MAX_PLAINTEXT_BYTES:,}. Shorten it, or split it over several slugs."
            )
        fields = (("d", self.address(slug)), (tags.PERSON, self.owner))
        return Template(Kind.MEMORY, nip44.encrypt(body.decode(), self.key, nonce), fields)

    def decrypt(self, event: Event) -> MemoryEntry | None:
        """Return `None` for an event that the NIP calls invalid."""
        envelope = (event.kind, event.pubkey, tags.sole_value(event, tags.PERSON))
        if envelope != (Kind.MEMORY, self.agent, self.owner):
            return None
        try:
            body = json.loads(
                nip44.decrypt(event.content, self.key), object_pairs_hook=_reject_duplicate_keys
            )
            slug, text = body["slug"], body[_text_field(body["slug"])]
            if _is_slug(slug) and self.address(slug) == tags.sole_value(event, "d"):
                if text is None and slug != CORE:
                    return MemoryEntry(slug, None, event)
                return MemoryEntry(slug, str.encode(text).decode(), event)  # Text, and valid UTF-8.
        except (InvalidInput, ValueError, TypeError, KeyError, RecursionError):
            pass
        return None


def slug_for(name: str) -> str:
    """`foo` means `mem/foo`."""
    slug = name if name == CORE or name.startswith("mem/") else f"mem/{name}"
    if not _is_slug(slug):
        raise InvalidInput(
            "A memory is called core, or has a name like plans or notes/2026-05: parts of up to "
            "64 of a-z, 0-9, - and _, each starting with a letter or digit."
        )
    return slug


def based_on(template: Template, base: Event | None) -> Template:
    """Make it the revision after `base`. Buzz's relay and clients ignore the added tags."""
    if base is None:
        return template.with_tags((tags.EXPECTED_REVISION, tags.NO_REVISION)).replacing(None)
    ancestors = " ".join([base.id[:_SHORT_ID], *_ancestors_of(base)][:_MAX_ANCESTORS])
    tagged = template.with_tags((tags.EXPECTED_REVISION, base.id), (_ANCESTORS, ancestors))
    return tagged.replacing(base.created_at)


def includes(head: Event, revision: Event) -> bool:
    """Whether `head` is that revision or was built on it. A relay keeps only the head."""
    return head.id == revision.id or revision.id[:_SHORT_ID] in _ancestors_of(head)


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _ancestors_of(revision: Event) -> list[str]:
    return (revision.value(_ANCESTORS) or "").split()


def _is_slug(slug: str) -> bool:
    return len(slug) <= _MAX_SLUG_BYTES and _SLUG.fullmatch(slug) is not None


def _text_field(slug: str) -> str:
    return "profile" if slug == CORE else "value"


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)
