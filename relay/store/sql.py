"""The SQLite schema, and the translation of a filter into a statement."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from relay.state import GLOBAL
from relay.store import Query, Scope, search

MIGRATIONS = (
    """
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        id BLOB NOT NULL UNIQUE,
        author BLOB NOT NULL,
        kind INTEGER NOT NULL,
        created_at INTEGER NOT NULL,
        channel TEXT NOT NULL,
        slot TEXT,
        depth INTEGER NOT NULL,
        hidden INTEGER NOT NULL DEFAULT 0,
        json BLOB NOT NULL
    );
    CREATE INDEX by_channel ON events (channel, kind, created_at DESC, id);
    CREATE INDEX by_author ON events (author, kind, created_at DESC);
    CREATE INDEX by_slot ON events (author, kind, slot) WHERE slot IS NOT NULL;
    CREATE TABLE tags (
        name TEXT, value TEXT, created_at INTEGER, seq INTEGER,
        PRIMARY KEY (name, value, created_at, seq)
    ) WITHOUT ROWID;
    CREATE VIRTUAL TABLE texts USING fts5 (words, tokenize = 'ascii');
    CREATE TABLE channels (id TEXT PRIMARY KEY, state BLOB NOT NULL);
    CREATE TABLE owners (agent TEXT PRIMARY KEY, owner TEXT NOT NULL)
    """,
)

_AUTHORS_WORTH_AN_INDEX = 20

Clause = tuple[Any, ...]
"""A condition, followed by its parameters."""
Statement = tuple[str, list[Any]]


def select(query: Query, limit: int) -> Statement:
    """Select the `seq` of the best matches, best first."""
    source, order, parameters = _matches(query)
    return f"SELECT e.seq FROM {source} ORDER BY {order} LIMIT ?", [*parameters, limit]


def count(query: Query) -> Statement:
    source, _, parameters = _matches(query)
    return f"SELECT count(*) FROM {source}", parameters


def _matches(query: Query) -> tuple[str, str, list[Any]]:
    source, order, clauses = _entry_point(query)
    clauses += [*_filter_clauses(query.wanted), *_scope_clauses(query.scope)]
    where = " AND ".join(clause[0] for clause in clauses)
    return f"{source} WHERE {where}", order, [value for clause in clauses for value in clause[1:]]


def _entry_point(query: Query) -> tuple[str, str, list[Clause]]:
    """Choose the index by hand: a small or new database has no statistics to choose by."""
    wanted, newest_first = query.wanted, "e.created_at DESC, e.id"
    if wanted.search is not None:
        expression = " ".join(f'"{" ".join(run)}"*' for run in search.phrases(wanted.search))
        source = "texts CROSS JOIN events e ON e.seq = texts.rowid"
        return source, f"texts.rank, {newest_first}", [("texts MATCH ?", expression or '""')]
    if wanted.ids is not None:
        return "events e INDEXED BY sqlite_autoindex_events_1", newest_first, []
    for name, values in wanted.tags.items():
        if len(values) == 1:
            source = "tags t CROSS JOIN events e ON e.seq = t.seq"
            bounds = (wanted.since or 0, 2**53 if wanted.until is None else wanted.until)
            test = "t.name = ? AND t.value = ? AND t.created_at BETWEEN ? AND ?"
            return source, "t.created_at DESC, e.id", [(test, name, *values, *bounds)]
    few_authors = wanted.authors is not None and len(wanted.authors) <= _AUTHORS_WORTH_AN_INDEX
    index = "by_author" if few_authors and GLOBAL in query.scope.channels else "by_channel"
    return f"events e INDEXED BY {index}", newest_first, []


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
    addressed, *kinds = _among("e.kind", scope.addressed_kinds)
    names_reader, *reader = _tagged(tags.PERSON, [scope.reader])
    yield (f"(NOT {addressed} OR {names_reader})", *kinds, *reader)


def _tagged(name: str, values: Collection[str]) -> Clause:
    test = (
        f"EXISTS (SELECT 1 FROM tags WHERE name = ? AND value IN ({_marks(values)}) "
        "AND created_at = e.created_at AND seq = e.seq)"
    )
    return (test, name, *values)


def _among(column: str, values: Collection[str] | Collection[int]) -> Clause:
    # One parameter however many values: SQLite limits their number, and a scope has no limit.
    return (f"{column} IN (SELECT value FROM json_each(?))", msgspec.json.encode(values).decode())


def _among_hex(column: str, values: Collection[str]) -> Clause:
    return (f"{column} IN ({_marks(values)})", *map(bytes.fromhex, values))


def _marks(values: Collection[str]) -> str:
    return ",".join("?" * len(values))
