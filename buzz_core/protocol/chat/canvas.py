"""A channel's canvas: one shared Markdown document, saved whole each time."""

from typing import Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

MAX_BYTES = 256 * 1024
"""All that Block's relay and ours take in an event, so any canvas that opens can be saved."""


class Canvas(msgspec.Struct, frozen=True):
    revision: str
    author: str
    created_at: int
    text: str

    @classmethod
    def parse(cls, event: Event) -> Self:
        return cls(event.id, event.pubkey, event.created_at, event.content)


def save(channel: str, text: str, base: Canvas | None) -> Template:
    """Build the revision after `base`. The relay refuses it if another came first."""
    if (size := len(text.encode(errors="replace"))) > MAX_BYTES:
        raise InvalidInput(
            f"The canvas is {size:,} bytes; the limit is {MAX_BYTES:,}. Shorten it, and save again."
        )
    fields = (
        (tags.CHANNEL, channel),
        (tags.EXPECTED_REVISION, base.revision if base else tags.NO_REVISION),
    )
    template = Template(Kind.CANVAS, text, fields)
    return template.replacing(base.created_at if base else None)


def revisions(channel: str, limit: int) -> Filter:
    return tags.channel_filter(channel, [Kind.CANVAS], limit)


def newest(channel: str) -> Filter:
    return revisions(channel, limit=1)
