"""Notes: long texts (NIP-23) that belong to their author and to no channel."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.coordinate import Coordinate
from buzz_core.protocol import revisions, tags
from buzz_core.protocol.kinds import Kind

MAX_BYTES = 256 * 1024
_SLUG = re.compile(r"[a-z0-9._-]{1,80}")


@dataclass(frozen=True)
class Note:
    event: Event
    slug: str
    title: str
    summary: str | None
    topics: list[str]
    published_at: int | None

    @classmethod
    def parse(cls, event: Event) -> Self:
        first = event.value("published_at") or ""
        return cls(
            event,
            slug=event.value("d") or "",
            title=event.value("title") or "",
            summary=event.value("summary"),
            topics=event.values("t"),
            published_at=int(first) if first.isdecimal() and len(first) <= 15 else None,
        )

    @property
    def coordinate(self) -> Coordinate:
        return Coordinate(int(Kind.ARTICLE), self.event.pubkey, self.slug)

    def delete(self) -> Template:
        deletion = Template(Kind.DELETE, tags=(("a", str(self.coordinate)),))
        return deletion.replacing(self.event.created_at - 1)


def checked_slug(name: str) -> str:
    if not _SLUG.fullmatch(name):
        raise InvalidInput(
            "A note's name is 1 to 80 of a-z, 0-9, dot, - and _, like release-steps."
        )
    return name


def save(
    slug: str,
    text: str,
    previous: Note | None,
    *,
    title: str | None = None,
    summary: str | None = None,
    topics: Sequence[str] | None = None,
) -> Template:
    """What is not given is kept from the previous version."""
    if (size := len(text.encode())) > MAX_BYTES:
        raise InvalidInput(f"The note is {size:,} bytes; the limit is {MAX_BYTES:,}. Split it.")
    if previous:
        title = previous.title if title is None else title
        summary = previous.summary if summary is None else summary
        topics = previous.topics if topics is None else topics
    elif title is None:
        raise InvalidInput("A new note needs a title. Give --title.")
    first = previous.published_at if previous else None
    fields = tags.optional(
        d=checked_slug(slug),
        title=title,
        summary=summary,
        published_at=str(first or tags.next_timestamp()[0]),
    )
    template = Template(Kind.ARTICLE, text, (*fields, *(("t", each) for each in topics or ())))
    return revisions.revised(previous.event if previous else None, template, managed=["t"])


def matching(
    author: str | None = None, slug: str | None = None, topic: str | None = None
) -> Filter:
    wanted = {name: [value] for name, value in tags.optional(d=slug, t=topic)}
    return Filter(kinds=[Kind.ARTICLE], authors=[author] if author else None, tags=wanted)


def at(coordinate: Coordinate) -> Filter:
    if coordinate.kind != Kind.ARTICLE:
        raise InvalidInput(f"That address is of kind {coordinate.kind}, and a note's is 30023.")
    return matching(coordinate.author, coordinate.name)
