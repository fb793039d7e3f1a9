"""Buzz's extensions of `/query`: timeline windows (NIP-CW), threads, feeds and search pages."""

from dataclasses import replace
from typing import Annotated, Any, Self

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import HexId, Timestamp
from buzz_core.protocol import tags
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
    """NIP-CW reads any value but `true` as false, for these three."""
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
    last_reply_at: int
    participants: list[str]

    def overlay(self, channel: str, row: str) -> Template:
        fields = ((tags.TARGET, row), ("d", row), (tags.CHANNEL, channel))
        return Template(Kind.THREAD_SUMMARY, json_text.encode(self), fields)


def bounds(channel: str, request: Filter, last: Event | None) -> Template:
    """The end of a window. `last` is its oldest row, if there is more after it."""
    position = f"{request.until}:{request.before_id}" if request.before_id else "head"
    cursor = {"created_at": last.created_at, "id": last.id} if last else None
    content = json_text.encode({"has_more": last is not None, "next_cursor": cursor})
    fields = (("d", f"{channel}:{position}"), (tags.CHANNEL, channel))
    return Template(Kind.WINDOW_BOUNDS, content, fields)


def search_page(wanted: Filter, number: int) -> Filter:
    return replace(wanted, extensions={"page": number, "search_mode": "prefix"})


def feed(name: str, reader: str) -> Filter:
    if name not in FEEDS:
        raise InvalidInput(f"feed_types must be among {', '.join(FEEDS)}")
    kinds, is_personal = FEEDS[name]
    return Filter(kinds=kinds, tags={tags.PERSON: [reader]} if is_personal else {})
