"""The translation of a query into SQL. Indexes are chosen by hand: a new file has no statistics."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from buzz_core.nostr import Filter
from buzz_core.protocol.kinds import Kind
from relay.state import GLOBAL
from relay.store import Scope, ScopedQuery
from relay.store.records import READER

_AUTHORS_WORTH_AN_INDEX = 20

Clause = tuple[Any, ...]
"""A condition, followed by its parameters."""


def where(query: ScopedQuery, *more: Clause) -> tuple[str, list[Any]]:
    """Return the conditions on `events e`, and their parameters."""
    clauses = [*more, *_filter_clauses(query.wanted), *_scope_clauses(query.scope)]
    if query.top_level:
        clauses.append(("e.top_level",))
    return " AND ".join(c[0] for c in clauses), [value for c in clauses for value in c[1:]]


def entry_point(query: ScopedQuery) -> tuple[str, str, list[Clause]]:
    """Return where to start reading, the order that is cheap from there, and what that needs."""
    wanted, newest_first = query.wanted, "e.created_at DESC, e.id"
    if wanted.ids is not None:
        return "events e INDEXED BY by_id", newest_first, []
    # Every stored kind is listed, so that an index on kind is read in order for each.
    kinds = [_among("e.kind", list(Kind))] if wanted.kinds is None else []
    if wanted.tags:
        name, values = min(wanted.tags.items(), key=lambda item: len(item[1]))
        bounds = (wanted.since or 0, 2**53 if wanted.until is None else wanted.until)
        clauses = [("t.name = ? AND t.created_at BETWEEN ? AND ?", name, *bounds)]
        if wanted.kinds is not None:
            clauses.append(_among("t.kind", wanted.kinds))
        if len(values) == 1:
            source = "tags t CROSS JOIN events e ON e.seq = t.seq"
            return source, "t.created_at DESC, e.id", [*clauses, ("t.value = ?", *values)]
        clauses.append(_among("t.value", values))
        tests = " AND ".join(clause[0] for clause in clauses)
        parameters = [value for clause in clauses for value in clause[1:]]
        tagged = (f"e.seq IN (SELECT t.seq FROM tags t WHERE {tests})", *parameters)
        return "events e NOT INDEXED", newest_first, [tagged]
    few_authors = wanted.authors is not None and len(wanted.authors) <= _AUTHORS_WORTH_AN_INDEX
    by_author = wanted.authors is not None and list(query.scope.channels) == [GLOBAL]
    if by_author or (few_authors and GLOBAL in query.scope.channels):
        return "events e INDEXED BY by_author", newest_first, kinds
    return "events e INDEXED BY by_channel", newest_first, kinds


def _filter_clauses(wanted: Filter) -> Iterator[Clause]:
    if wanted.ids is not None:
        yield _among_hex("e.id", wanted.ids)
    if wanted.authors is not None:
        yield _among_hex("e.author", wanted.authors)
    if wanted.kinds is not None:
        yield _among("e.kind", wanted.kinds)
    if wanted.since is not None:
        yield ("e.created_at >= ?", wanted.since)
    if wanted.until is not None:
        yield ("e.created_at <= ?", wanted.until)
        if wanted.before_id:
            yield ("(e.created_at < ? OR e.id > ?)", wanted.until, bytes.fromhex(wanted.before_id))
    for name, values in wanted.tags.items():
        yield _tagged(name, values)


def _scope_clauses(scope: Scope) -> Iterator[Clause]:
    yield ("NOT e.hidden",)
    yield _among("e.channel", scope.channels)
    names_reader, *parameters = _tagged(READER, [scope.reader, *scope.groups])
    yield (f"(e.readers IS NULL OR {names_reader})", *parameters)


def _tagged(name: str, values: Collection[str]) -> Clause:
    among, *parameters = _among("own.value", values)
    test = (
        f"EXISTS (SELECT 1 FROM tags own WHERE own.name = ? AND {among} "
        "AND own.created_at = e.created_at AND own.seq = e.seq)"
    )
    return (test, name, *parameters)


def _among(column: str, values: Collection[str] | Collection[int]) -> Clause:
    if len(values) == 1:
        return (f"{column} = ?", *values)
    # One parameter however many values: SQLite limits their number, and a scope has no limit.
    return (f"{column} IN (SELECT value FROM json_each(?))", msgspec.json.encode(values).decode())


def _among_hex(column: str, values: Collection[str]) -> Clause:
    return (f"{column} IN ({','.join('?' * len(values))})", *map(bytes.fromhex, values))
