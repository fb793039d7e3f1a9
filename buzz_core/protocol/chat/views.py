"""Buzz's extensions of `/query`: timeline and thread windows (NIP-CW), threads, feeds, pages."""

import hashlib
from dataclasses import replace
from typing import Annotated, Any, Self

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import HexId, Timestamp
from buzz_core.protocol import tags
from buzz_core.protocol.chat import search
from buzz_core.protocol.kinds import FORUM_KINDS, Kind

_CHAT = frozenset({Kind.MESSAGE, Kind.MESSAGE_V2})
_ACTIVITY = _CHAT | {Kind.FORUM_POST, Kind.JOB_REQUEST, Kind.JOB_PROGRESS, Kind.JOB_RESULT}
FEEDS = {
    "mentions": (_CHAT | FORUM_KINDS, True),
    "needs_action": (frozenset({Kind.REMINDER, Kind.APPROVAL_REQUESTED}), True),
    "activity": (_ACTIVITY, False),
    "agent_activity": (_ACTIVITY, False),
}


class QueryView(msgspec.Struct, frozen=True):
    top_level: Any = False
    include_aux: Any = False
    include_summaries: Any = False
    thread_window: Any = False
    """NIP-CW reads any value but `true` as false, for these four."""
    depth_limit: Annotated[int, msgspec.Meta(ge=0, le=2**31)] | None = None
    thread_cursor: Timestamp | None = None
    thread_cursor_id: HexId | None = None
    feed_types: Annotated[list[str], msgspec.Meta(max_length=10)] | None = None
    page: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1

    @classmethod
    def of(cls, wanted: Filter) -> Self:
        try:
            return msgspec.convert(wanted.extensions, cls)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"malformed filter: {error}") from None


class ThreadSummary(msgspec.Struct):
    reply_count: int
    descendant_count: int
    last_reply_at: int | None
    participants: list[str]

    def overlay(self, channel: str, row: str) -> Template:
        fields = ((tags.TARGET, row), ("d", row), (tags.CHANNEL, channel))
        return Template(Kind.THREAD_SUMMARY, json_text.encode(self), fields)


def bounds(channel: str, request: Filter, last: Event | None) -> Template:
    """The end of a window. `last` is its oldest row, if there is more after it."""
    position = f"{request.until}:{request.before_id}" if request.before_id else "head"
    fields = (("d", f"{channel}:{position}"), (tags.CHANNEL, channel))
    return Template(Kind.WINDOW_BOUNDS, json_text.encode(_continuation(last)), fields)


class ThreadWindow(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A request for a page of replies, newest first. Every field is bound into the answer."""

    thread_window: bool
    channels: tuple[str] = msgspec.field(name=f"#{tags.CHANNEL}")
    roots: tuple[HexId] = msgspec.field(name=f"#{tags.TARGET}")
    kinds: Annotated[frozenset[int], msgspec.Meta(min_length=1)]
    limit: Annotated[int, msgspec.Meta(ge=1, le=200)] = 50
    depth_limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 100
    include_aux: bool = False
    until: Timestamp | None = None
    before_id: HexId | None = None

    @classmethod
    def of(cls, wanted: Filter) -> Self:
        try:
            window = msgspec.convert(wanted.to_wire(), cls)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"malformed thread_window: {error}") from None
        if not window.kinds <= _CHAT | FORUM_KINDS:
            raise InvalidInput("thread_window takes only the kinds 9, 40002, 45001 and 45003")
        if (window.until is None) != (window.before_id is None):
            raise InvalidInput("thread_window takes both until and before_id, or neither")
        return window

    def bounds(self, host: str, reader: str, last: Event | None) -> Template:
        """`last` is the page's oldest row, if there is more after it."""
        cursor = [self.until, self.before_id] if self.before_id else None
        request = ["tw", 1, "older", host, reader, *self.channels, *self.roots, self.limit]
        request += [self.depth_limit, sorted(self.kinds), cursor, self.include_aux]
        digest = hashlib.sha256(json_text.encode(request).encode()).hexdigest()
        fields = (
            ("d", f"tw:1:{digest}"),
            (tags.CHANNEL, *self.channels),
            (tags.TARGET, *self.roots),
        )
        content = {"version": 1, "direction": "older", **_continuation(last)}
        return Template(Kind.THREAD_BOUNDS, json_text.encode(content), fields)


def _continuation(last: Event | None) -> dict[str, object]:
    cursor = {"created_at": last.created_at, "id": last.id} if last else None
    return {"has_more": last is not None, "next_cursor": cursor}


def search_page(wanted: Filter, number: int) -> Filter:
    text = wanted.search and search.as_text(wanted.search)
    return replace(wanted, search=text, extensions={"page": number, "search_mode": "prefix"})


def feed(name: str, reader: str) -> Filter:
    if name not in FEEDS:
        raise InvalidInput(f"feed_types must be among {', '.join(FEEDS)}")
    kinds, is_personal = FEEDS[name]
    return Filter(kinds=kinds, tags={tags.PERSON: [reader]} if is_personal else {})
