"""A channel's canvas: one shared Markdown document, saved whole each time."""

from typing import Self

import msgspec

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import check_size
from buzz_core.protocol.kinds import Kind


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
    fields = (
        (tags.CHANNEL, channel),
        (tags.EXPECTED_REVISION, base.revision if base else tags.NO_REVISION),
    )
    template = Template(Kind.CANVAS, check_size(text, "canvas"), fields)
    return template.replacing(base.created_at if base else None)


def revisions(channel: str, limit: int) -> Filter:
    return tags.channel_filter(channel, [Kind.CANVAS], limit)


def newest(channel: str) -> Filter:
    return revisions(channel, limit=1)
