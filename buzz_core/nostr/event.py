"""NIP-01 events."""

import hashlib
import time
from typing import Annotated, Self, TypeVar

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr.keys import Keys, verify_signature

K = TypeVar("K")
Tag = tuple[str, ...]
HexId = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Timestamp = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
KindNumber = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class Event(msgspec.Struct, frozen=True, gc=False):
    """A signed event. Decoding checks its shape; `is_authentic` checks its id and signature."""

    id: HexId
    pubkey: HexId
    created_at: Timestamp
    kind: KindNumber
    tags: tuple[tuple[str, ...], ...]
    content: str
    sig: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{128}\Z")]

    @classmethod
    def from_json(cls, data: bytes | str | msgspec.Raw) -> Self:
        try:
            return msgspec.json.decode(data, type=cls)
        except json_text.ERRORS as error:
            raise InvalidInput(f"malformed event: {error}") from None

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    def is_authentic(self) -> bool:
        return self.matches_id() and verify_signature(self.pubkey, bytes.fromhex(self.id), self.sig)

    def matches_id(self) -> bool:
        digest = _digest(self.pubkey, self.created_at, self.kind, self.tags, self.content)
        return digest.hex() == self.id

    def tags_named(self, name: str) -> list[Tag]:
        return [tag for tag in self.tags if tag and tag[0] == name]

    def values(self, name: str) -> list[str]:
        """Return the value of every tag with this name."""
        return [tag[1] for tag in self.tags if len(tag) > 1 and tag[0] == name]

    def value(self, name: str) -> str | None:
        """Return the value of the first tag with this name."""
        for tag in self.tags:
            if len(tag) > 1 and tag[0] == name:
                return tag[1]
        return None

    def supersedes(self, other: "Event | None") -> bool:
        """NIP-01's order for versions of one thing: the newest wins, then the lowest id."""
        return other is None or (self.created_at, other.id) > (other.created_at, self.id)


class Template(msgspec.Struct, frozen=True):
    """An event that has no author yet. Without `created_at` it is dated when signed."""

    kind: int
    content: str = ""
    tags: tuple[Tag, ...] = ()
    created_at: int | None = None

    def with_tags(self, *tags: Tag) -> "Template":
        return msgspec.structs.replace(self, tags=self.tags + tags)

    def replacing(self, previous_created_at: int | None) -> "Template":
        """Date this after the version it replaces, even within the same second."""
        created_at = max(int(time.time()), (previous_created_at or 0) + 1)
        return msgspec.structs.replace(self, created_at=created_at)

    def sign(self, keys: Keys) -> Event:
        created_at = int(time.time()) if self.created_at is None else self.created_at
        kind = int(self.kind)
        try:
            digest = _digest(keys.public, created_at, kind, self.tags, self.content)
        except UnicodeEncodeError:
            raise InvalidInput("The text is not valid UTF-8. Convert it and try again.") from None
        return Event(
            digest.hex(), keys.public, created_at, kind, self.tags, self.content, keys.sign(digest)
        )


def _digest(pubkey: str, created_at: int, kind: int, tags: tuple[Tag, ...], content: str) -> bytes:
    serialised = msgspec.json.encode((0, pubkey, created_at, kind, tags, content))
    return hashlib.sha256(serialised).digest()


def keep_newest(versions: dict[K, Event], key: K, event: Event) -> bool:
    """Store an event under a key if it supersedes the one there, and return whether it did."""
    if is_newer := event.supersedes(versions.get(key)):
        versions[key] = event
    return is_newer


def is_ephemeral(kind: int) -> bool:
    return 20000 <= kind < 30000


def replacement_slot(event: Event) -> str | None:
    """Return the key under which newer events of this author and kind replace this one."""
    if event.kind in (0, 3) or 10000 <= event.kind < 20000:
        return ""
    if 30000 <= event.kind < 40000:
        return event.value("d") or ""
    return None
