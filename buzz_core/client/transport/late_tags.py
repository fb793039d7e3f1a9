"""Query a relay that applies a filter's limit before most of its tags, as Buzz's does.

It takes the newest rows that fit the rest of the filter, and only then drops those without the
tag. So an open task, a rule or an issue is missed once enough newer rows lie above it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from buzz_core.nostr import Event, Filter

_ROWS = 1000
"""The most that it looks at for one filter."""
_STEP = 900
"""Fewer, so that none is passed over if new ones are stored during a request."""


def has_any(wanted: Filter) -> bool:
    is_plain = wanted.search is None and not wanted.extensions and wanted.limit != 0
    return is_plain and _without_them(wanted).tags != wanted.tags


async def find(wanted: Filter, query: Callable[..., Awaitable[list[Event]]]) -> list[Event]:
    """Each request also asks for one row far down, tagged or not. The next goes on from there."""
    found: dict[str, Event] = {}
    limit = min(wanted.limit or _ROWS, _ROWS)
    while True:
        newest = replace(_without_them(wanted), limit=1)
        far_down = replace(newest, extensions={"page": _STEP})
        events = await query(replace(wanted, limit=_ROWS), far_down)
        tagged = {event.id: event for event in events if wanted.matches(event)}
        found |= tagged
        has_more = len(tagged) < len(events)
        if len(found) >= limit or not has_more or events[-1:] == await query(newest):
            break  # In the last case it takes no `page`, and each step would be one row.
        wanted = wanted.older_than(events[-1])
    return sorted(found.values(), key=lambda event: (-event.created_at, event.id))[:limit]


def _without_them(wanted: Filter) -> Filter:
    early = {
        name: values
        for name, values in wanted.tags.items()
        if name in ("d", "e") or (name in ("h", "p") and len(values) == 1)
    }
    return replace(wanted, tags=early)
