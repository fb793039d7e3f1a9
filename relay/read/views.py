"""Answer a filter: plainly, or as one of Buzz's `/query` views."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys
from buzz_core.protocol import tags
from buzz_core.protocol.chat import views
from buzz_core.protocol.chat.many_channels import WITH_CHANNEL
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.chat.views import QueryView, ThreadSummary, ThreadWindow
from buzz_core.protocol.kinds import AMENDING_KINDS, DELETE_KINDS, Kind
from relay import limits
from relay.read import many_channels
from relay.store import Scope, ScopedQuery, Snapshot
from relay.store.snapshot import ReplyRow

_PARTICIPANTS = 10
_SMALL_ROWS = 100


class OverlaySigner(NamedTuple):
    """The relay, as it signs the overlays of one answer."""

    keys: Keys
    host: str
    """As the reader called it."""


def answer(
    signer: OverlaySigner, requests: Sequence[tuple[Filter, Scope]], store: Snapshot
) -> list[bytes]:
    """Return each event once. An answer of huge events ends early, as a short page."""
    if len(requests) == 1 and not requests[0][0].extensions:  # It cannot find an event twice.
        return _view(*requests[0], signer, store)
    windows = sum(wanted.extensions.get("thread_window") is True for wanted, _ in requests)
    if windows and not windows == len(requests) <= limits.THREAD_WINDOWS:
        raise InvalidInput(
            f"a query has at most {limits.THREAD_WINDOWS} thread windows, and then no other filter"
        )
    events: dict[bytes, None] = {}
    for wanted, scope in requests:
        # A window with no bounds counts as failed, and a channel with no last row as empty.
        if windows or wanted.limit == 1 or not _is_full(events):
            events |= dict.fromkeys(_view(wanted, scope, signer, store))
    return list(events)


def is_small(filters: Sequence[Filter]) -> bool:
    is_plain = all(x.search is None and x.extensions.keys() <= {WITH_CHANNEL} for x in filters)
    return (
        is_plain and sum(_limit(each, limits.ROWS, limits.ROWS) for each in filters) <= _SMALL_ROWS
    )


def count(requests: Sequence[tuple[Filter, Scope]], store: Snapshot) -> int:
    return sum(store.count(ScopedQuery(tags.without_channels(f), scope)) for f, scope in requests)


def _view(wanted: Filter, scope: Scope, signer: OverlaySigner, store: Snapshot) -> list[bytes]:
    view = QueryView.of(wanted)
    query = ScopedQuery(tags.without_channels(wanted), scope)
    if wanted.before_id and wanted.until is None:
        raise InvalidInput("before_id requires until")
    if view.thread_window is True:
        return _thread_window(ThreadWindow.of(wanted), scope, signer, store)
    if view.top_level is True:
        return _window(wanted, view, query, signer.keys, store)
    if view.feed_types is not None:
        return _feeds(view.feed_types, query, store)
    if view.depth_limit is not None and len(roots := wanted.tags.get(tags.TARGET, ())) == 1:
        (root,), after = roots, (view.thread_cursor or 0, view.thread_cursor_id or "")
        page = store.replies(root, view.depth_limit, after, scope, _limit(wanted, 100, 500))
        if view.include_aux is True:
            page += _amendments([root, *_ids(page)], scope, store)
        return page
    if wanted.search is not None:
        limit = _limit(wanted, 100, 500)
        return store.search(query, (view.page - 1) * limit, limit)
    limit = _limit(wanted, limits.ROWS, limits.ROWS)
    if many_channels.is_asked(wanted):
        return many_channels.page(wanted, scope, limit, store)
    page = store.query(query, limit, (view.page - 1) * limit)
    if "page" in wanted.extensions and len(page) < limit and _is_full(page):
        raise InvalidInput("a page of these events is too large; lower the limit")
    return page


def _feeds(names: list[str], query: ScopedQuery, store: Snapshot) -> list[bytes]:
    """The feeds share one limit, in the order asked."""
    limit = _limit(query.wanted, 20, 100)
    events: dict[bytes, None] = {}
    for name in names:
        wanted = replace(views.feed(name, query.scope.reader), since=query.wanted.since)
        events |= dict.fromkeys(store.query(ScopedQuery(wanted, query.scope), limit))
    return list(events)[:limit]


def _window(
    wanted: Filter, view: QueryView, query: ScopedQuery, keys: Keys, store: Snapshot
) -> list[bytes]:
    if len(tags.channels_wanted(wanted) or ()) != 1:
        raise InvalidInput("top_level requires exactly one #h channel")
    if (wanted.until is None) != (wanted.before_id is None):
        raise InvalidInput("top_level takes both until and before_id, or neither")
    if not query.scope.channels:
        return []
    (channel,) = query.scope.channels
    limit = max(_limit(wanted, 50, 200), 1)
    found = store.query(query._replace(top_level=True), limit + 1)
    page = found[:limit]
    rows = [Event.from_json(row) for row in page]
    if view.include_aux is True:
        page += _amendments([row.id for row in rows], query.scope, store)
    overlays = []
    if view.include_summaries is True:
        overlays = [
            summary.overlay(channel, row)
            for row, summary in summaries(rows, store)
            if summary.descendant_count
        ]
    has_more = len(found) > limit or _is_full(found)
    overlays.append(views.bounds(channel, wanted, rows[-1] if has_more else None))
    return page + [overlay.sign(keys).to_json() for overlay in overlays]


def _thread_window(
    window: ThreadWindow, scope: Scope, signer: OverlaySigner, store: Snapshot
) -> list[bytes]:
    if not scope.channels:
        return []
    (root,) = window.roots
    wanted = Filter(kinds=window.kinds, until=window.until, before_id=window.before_id)
    query = ScopedQuery(wanted, scope)
    found = store.newest_replies(root, window.depth_limit, query, window.limit + 1)
    page = found[: window.limit]
    has_more = len(found) > window.limit or _is_full(found)
    last = Event.from_json(page[-1]) if has_more else None
    if window.include_aux:
        page += _amendments([root, *_ids(page)], scope, store)
    return [*page, window.bounds(signer.host, scope.reader, last).sign(signer.keys).to_json()]


def _amendments(targets: list[str], scope: Scope, store: Snapshot) -> list[bytes]:
    """Return the edits, reactions and deletions of these events, and the deletions of those."""
    # Apart from reactions, so that many of those cannot crowd out an edit.
    changes = _referring(targets, AMENDING_KINDS - {Kind.REACTION}, scope, store)
    amendments = changes + _referring(targets, [Kind.REACTION], scope, store)
    return amendments + _referring(_ids(amendments), DELETE_KINDS, scope, store)


def _referring(
    targets: list[str], kinds: Collection[int], scope: Scope, store: Snapshot
) -> list[bytes]:
    wanted = Filter(kinds=kinds, tags={tags.TARGET: targets})
    return store.query(ScopedQuery(wanted, scope), limits.AMENDMENTS)


def _ids(events: list[bytes]) -> list[str]:
    return [Event.from_json(each).id for each in events]


def summaries(rows: Sequence[Event], store: Snapshot) -> Iterator[tuple[str, ThreadSummary]]:
    children: defaultdict[str, list[ReplyRow]] = defaultdict(list)
    roots = {thread.root if (thread := Thread.of(row)) else row.id for row in rows}
    for reply in store.outline(roots):
        children[reply.parent].append(reply)
    for row in rows:
        subtree = list(children[row.id])
        for reply in subtree:  # The list grows as it is walked.
            subtree += children[reply.id]
        visible = sorted((r for r in subtree if not r.hidden), key=lambda r: -r.created_at)
        direct = sum(reply.parent == row.id for reply in visible)
        authors = list(dict.fromkeys(reply.author for reply in visible))[:_PARTICIPANTS]
        last = visible[0].created_at if visible else None
        yield row.id, ThreadSummary(direct, len(visible), last, authors)


def _limit(wanted: Filter, default: int, most: int) -> int:
    return min(default if wanted.limit is None else wanted.limit, most)


def _is_full(events: Iterable[bytes]) -> bool:
    return sum(map(len, events)) > limits.RESULT_BYTES
