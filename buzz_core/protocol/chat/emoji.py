"""Custom emoji (NIP-30). Each member keeps one set, and the workspace's is their union."""

import re
from collections.abc import Iterable, Mapping

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol import revisions
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

_SLOT = "buzz:custom-emoji"
_TAG = "emoji"
_SHORTCODE = re.compile(r"[A-Za-z0-9_-]{1,64}")
_URL = re.compile(r"https?://\S{1,2040}")


def shortcode_for(text: str) -> str:
    code = text.strip().strip(":")
    if not _SHORTCODE.fullmatch(code):
        raise InvalidInput(
            f"“{one_line(text, 70)}” is no shortcode. Use 1 to 64 letters, digits, - and _."
        )
    return code.lower()


def tag_for(shortcode: str, url: str) -> Tag:
    code = shortcode_for(shortcode)
    if not _URL.fullmatch(url):
        raise InvalidInput(f"Give :{code}: an http or https URL of at most 2,048 characters.")
    return (_TAG, code, url)


def save(urls: Mapping[str, str], previous: Event | None) -> Template:
    template = Template(Kind.EMOJI_SET, tags=(("d", _SLOT), *map(tag_for, urls, urls.values())))
    return revisions.revised(previous, template, managed=[_TAG])


def union(records: Iterable[Event]) -> dict[str, str]:
    """Return URLs by shortcode. The newest set wins a clash, and then the lowest URL."""
    offers = sorted(
        (tag[1], -record.created_at, tag[2])
        for record in records
        for tag in record.tags_named(_TAG)
        if len(tag) > 2
    )
    urls: dict[str, str] = {}
    for code, _, url in offers:
        urls.setdefault(code, url)
    return urls


def sets(author: str | None = None) -> Filter:
    return Filter(kinds=[Kind.EMOJI_SET], authors=[author] if author else None, tags={"d": [_SLOT]})
