"""Who besides the owner asked for a turn. The turn reads only what all of them could."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.text import one_line

_TAG = "guests"


@dataclass(frozen=True)
class Guests:
    """Empty, and so false, in the owner's own turn."""

    keys: tuple[str, ...] = ()
    channel: str | None = None
    """Set if an agent that others can ask is the asker. No other private channel is then read."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", tuple(sorted(set(self.keys))))

    def __bool__(self) -> bool:
        return bool(self.keys or self.channel)

    def __or__(self, other: "Guests") -> "Guests":
        return Guests((*self.keys, *other.keys), self.channel or other.channel)

    def __str__(self) -> str:
        """`KEY+KEY@CHANNEL`."""
        return "+".join(self.keys) + (f"@{self.channel}" if self.channel else "")

    @classmethod
    @lru_cache(maxsize=256)  # The scheduler asks for each waiting request's, again and again.
    def parse(cls, text: str) -> Self:
        joined, at, channel = text.partition("@")
        keys = tuple(joined.split("+")) if joined else ()
        if not all(map(is_hex_id, keys)) or (at and not tags.is_channel_id(channel)):
            raise InvalidInput(f"“{one_line(text, 80)}” names no guests. Write KEY+KEY@CHANNEL.")
        return cls(keys, channel or None)

    @classmethod
    def of_job(cls, request: Event) -> Self:
        """Return for whom a job was assigned. Trust it only in a request of the agent's own."""
        with suppress(InvalidInput):  # The signer writes it whole in every turn that has guests.
            return cls.parse(request.value(_TAG) or "")
        return cls()

    @property
    def folder_name(self) -> str:
        """Short however many they are. Four keys are already too long for a file's name."""
        return hashlib.sha256(str(self).encode()).hexdigest()[:24]

    def named_in(self, request: Template) -> Template:
        """Return a job's request with these guests in place of any that it names."""
        others = tuple(tag for tag in request.tags if tag[:1] != (_TAG,))
        fields = (*others, (_TAG, str(self)))
        return Template(request.kind, request.content, fields, request.created_at)
