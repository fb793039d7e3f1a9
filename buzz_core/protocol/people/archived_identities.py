"""Archived identities (NIP-IA): keys that a relay lists as no longer in use. It bars nobody."""

from collections.abc import Iterable
from typing import Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.nostr.keys import is_hex_id
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

MAX_DRIFT_SECONDS = 120
_PROTECTED = ("-",)
_SUCCESSOR = "replaced-by"


class ArchiveRequest(msgspec.Struct, frozen=True, kw_only=True):
    target: str
    archives: bool
    """False brings the key back."""
    reason: str | None = None
    successor: str | None = None
    content: str = ""

    @classmethod
    def parse(cls, event: Event) -> Self:
        target, successor = tags.sole_value(event, tags.PERSON) or "", event.value(_SUCCESSOR)
        if event.tags_named("-") != [_PROTECTED] or not is_hex_id(target):
            raise InvalidInput("request must have exactly one - tag and one hex p tag")
        if successor is not None and (successor == target or not is_hex_id(successor)):
            raise InvalidInput("replaced-by must be the hex pubkey of someone else")
        return cls(
            target=target,
            archives=event.kind == Kind.ARCHIVE_IDENTITY,
            reason=event.value("reason"),
            successor=successor,
            content=event.content,
        )

    def command(self, proof: Attestation | None) -> Template:
        """`proof` is the target's attestation, if its owner asks."""
        kind = Kind.ARCHIVE_IDENTITY if self.archives else Kind.UNARCHIVE_IDENTITY
        return tags.stamped(kind, self.content, *self._tags, *([proof.tag] if proof else []))

    def notice(self, command: Event, consent: str) -> Template:
        kind = Kind.IDENTITY_ARCHIVED if self.archives else Kind.IDENTITY_UNARCHIVED
        cause = (("consent", consent, command.pubkey), (tags.TARGET, command.id))
        return Template(kind, self.content, (*self._tags, *cause))

    @property
    def _tags(self) -> list[Tag]:
        details = tags.optional(reason=self.reason, **{_SUCCESSOR: self.successor})
        return [_PROTECTED, (tags.PERSON, self.target), *details]


def record(keys: Iterable[str]) -> Template:
    listed = ((tags.PERSON, key) for key in sorted(keys))
    return Template(Kind.ARCHIVED_IDENTITIES, tags=(_PROTECTED, *listed))


def record_of(relay_key: str) -> Filter:
    return Filter(kinds=[Kind.ARCHIVED_IDENTITIES], authors=[relay_key], limit=1)
