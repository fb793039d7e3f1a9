"""Reads from PostgreSQL."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from buzz_core.nostr import Event, Filter
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat import search
from relay import limits
from relay.audit import AuditLink
from relay.state import StoredEvent
from relay.store import EventCopy, EventRow, Record, ReplyRow, Scope, ScopedQuery, StoreFailure
from relay.store.postgres.connections import TimedConnection
from relay.store.postgres.schema import lexemes, tag_key
from relay.store.records import FILE, READER, STORED_EVENT_COLUMNS, RecordReader, stored_event_from

Clause = tuple[Any, ...]
"""A condition, followed by its parameters."""

_PAGE = 200


class PostgresSnapshot(RecordReader):
    def __init__(self, database: TimedConnection, seconds: float = math.inf) -> None:
        super().__init__()
        self._database = database
        self._deadline = time.monotonic() + seconds

    def query(self, query: ScopedQuery, limit: int) -> list[bytes]:
        return self._page(_clauses(query), "created_at DESC, id", limit)

    def search(self, query: ScopedQuery, offset: int, limit: int) -> list[bytes]:
        tests, parameters = _joined([*_clauses(query), *_text_clauses(query.wanted)])
        candidates = self._planned(
            f"SELECT seq, left(words, {search.RANKED_CHARACTERS}) FROM events WHERE {tests} "
            f"ORDER BY seq DESC LIMIT {limits.SEARCH_CANDIDATES}",
            parameters,
        )
        chosen = search.best_first(candidates, query.wanted.search or "")[offset : offset + limit]
        ranked = "SELECT json, rank FROM unnest(%s::bigint[]) WITH ORDINALITY chosen (seq, rank)"
        return self._until_full(f"{ranked} JOIN events USING (seq)", "rank", [chosen])

    def count(self, query: ScopedQuery) -> int:
        text = [] if query.wanted.search is None else _text_clauses(query.wanted)
        tests, parameters = _joined([*_clauses(query), *text])
        return int(self._planned(f"SELECT count(*) FROM events WHERE {tests}", parameters)[0][0])

    def replies(
        self, root: str, depth: int, after: tuple[int, str], scope: Scope, limit: int
    ) -> list[bytes]:
        if not is_hex_id(root):
            return []
        position = ("(created_at, id) > (%s, %s)", after[0], bytes.fromhex(after[1]))
        clauses = [("root = %s AND depth <= %s", root, depth), position]
        return self._page(
            [*clauses, *_clauses(ScopedQuery(Filter(), scope))], "created_at, id", limit
        )

    def outline(self, roots: Collection[str]) -> list[ReplyRow]:
        rows = self._planned(
            "SELECT id, parent, author, created_at, hidden FROM events WHERE root = ANY(%s) "
            "ORDER BY created_at, seq",
            [list(roots)],
        )
        return [ReplyRow(id_.hex(), parent, key.hex(), *rest) for id_, parent, key, *rest in rows]

    def has(self, event_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM events WHERE id = %s", [bytes.fromhex(event_id)]))

    def event(self, event_id: str) -> StoredEvent | None:
        return self._find("id = %s", bytes.fromhex(event_id)) if is_hex_id(event_id) else None

    def event_in_slot(self, kind: int, author: str, slot: str) -> StoredEvent | None:
        if not is_hex_id(author) or "\0" in slot:
            return None
        parameters = (bytes.fromhex(author), int(kind), slot)
        return self._find("author = %s AND kind = %s AND slot = %s", *parameters)

    def newest(self, channel: str, kind: int) -> Event | None:
        condition = "channel = %s AND kind = %s ORDER BY created_at DESC, id"
        stored_event = self._find(condition, channel, int(kind))
        return stored_event.event if stored_event else None

    def referring_to(self, event_id: str, kind: int) -> list[Event]:
        return [x.event for x in self._tagged(tags.TARGET, event_id, ("kind = %s", int(kind)))]

    def linking_to(self, sha256: str) -> Iterator[StoredEvent]:
        return iter(self._tagged(FILE, sha256))

    def stored_in(self, place: str, limit: int) -> list[Event]:
        rows = self._planned("SELECT json FROM events WHERE channel = %s LIMIT %s", (place, limit))
        return [Event.from_json(event) for (event,) in rows]

    def of_kinds(self, kinds: Collection[int], *, hidden: bool) -> list[StoredEvent]:
        statement = (
            f"SELECT {STORED_EVENT_COLUMNS} FROM events e WHERE hidden = %s AND kind = ANY(%s)"
        )
        return [
            stored_event_from(*row)
            for row in self._planned(statement, (hidden, [*map(int, kinds)]))
        ]

    def records(self, sort: str | None = None) -> Iterator[Record]:
        statement = "SELECT * FROM records WHERE sort = coalesce(%s, sort) ORDER BY sort, key"
        rows = self._planned(statement, [sort])
        return (Record(sort, key.decode(), value) for sort, key, value in rows)

    def size(self) -> int:
        return int(self._run("SELECT count(*) FROM events")[0][0])

    def rows(self) -> Iterator[EventRow]:
        return map(EventRow._make, self._in_order("events e", "id, json, channel, readers, hidden"))

    def event_copies(self) -> Iterator[EventCopy]:
        rows = self._in_order("events e", f"hidden, words, {STORED_EVENT_COLUMNS}")
        return (EventCopy(stored_event_from(*rest), hidden, words) for hidden, words, *rest in rows)

    def links(self) -> Iterator[AuditLink]:
        return map(AuditLink._make, self._in_order("audit", "*"))

    def _value(self, sort: str, key: str) -> bytes | None:
        statement = "SELECT value FROM records WHERE sort = %s AND key = %s"
        rows = self._run(statement, (sort, key.encode(errors="replace")))
        return rows[0][0] if rows else None

    def _page(self, clauses: Sequence[Clause], order: str, limit: int) -> list[bytes]:
        tests, parameters = _joined(clauses)
        found = f"SELECT json, created_at, id FROM events WHERE {tests} ORDER BY {order} LIMIT %s"
        return self._until_full(found, order, [*parameters, limit])

    def _until_full(self, found: str, order: str, parameters: Sequence[object]) -> list[bytes]:
        total = f"sum(length(json)) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
        rows = self._planned(
            f"SELECT json FROM (SELECT *, {total} - length(json) AS before FROM ({found}) found) "
            f"sized WHERE before <= {limits.RESULT_BYTES} ORDER BY {order}",
            parameters,
        )
        return [event for (event,) in rows]

    def _tagged(self, name: str, value: str, *more: Clause) -> list[StoredEvent]:
        tests, parameters = _joined([("NOT hidden",), _has_tag(name, [value]), *more])
        statement = (
            f"SELECT {STORED_EVENT_COLUMNS} FROM events e WHERE {tests} ORDER BY created_at, seq"
        )
        return [stored_event_from(*row) for row in self._planned(statement, parameters)]

    def _find(self, condition: str, *parameters: object) -> StoredEvent | None:
        statement = (
            f"SELECT {STORED_EVENT_COLUMNS} FROM events e WHERE NOT hidden AND {condition} LIMIT 1"
        )
        return next((stored_event_from(*row) for row in self._run(statement, parameters)), None)

    def _in_order(self, table: str, columns: str) -> Iterator[Sequence[Any]]:
        statement = f"SELECT seq, {columns} FROM {table} WHERE seq > %s ORDER BY seq LIMIT {_PAGE}"
        last = 0
        while rows := self._run(statement, [last]):
            yield from (row[1:] for row in rows)
            last = rows[-1][0]

    def run_sql(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        """For the feed, whose rows are read and written in the writer's transaction."""
        return self._run(statement, parameters)

    def _planned(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        """For a statement whose best plan depends on its values."""
        return self._run(statement, parameters, prepare=False)

    def _run(
        self, statement: str, parameters: Sequence[object] = (), prepare: bool | None = None
    ) -> list[Any]:
        if time.monotonic() > self._deadline:
            raise StoreFailure("the query took too long")
        cursor = self._database.execute(statement, parameters, prepare=prepare, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []


def _joined(clauses: Sequence[Clause]) -> tuple[str, list[Any]]:
    return " AND ".join(c[0] for c in clauses), [value for c in clauses for value in c[1:]]


def _clauses(query: ScopedQuery) -> list[Clause]:
    wanted = query.wanted
    readers = [tag_key(READER, each) for each in (query.scope.reader, *query.scope.groups)]
    clauses = [
        ("NOT hidden AND (readers IS NULL OR tags && %s::bytea[])", readers),
        _among("channel", query.scope.channels),
        *(_has_tag(name, values) for name, values in wanted.tags.items()),
    ]
    for column, keys in (("id", wanted.ids), ("author", wanted.authors)):
        if keys is not None:
            clauses.append(_among(column, [*map(bytes.fromhex, keys)]))
    if wanted.kinds is not None:
        clauses.append(_among("kind", [*map(int, wanted.kinds)]))
    if wanted.since is not None:
        clauses.append(("created_at >= %s", wanted.since))
    if wanted.until is not None:
        clauses.append(("created_at <= %s", wanted.until))
        if wanted.before_id:
            cursor = (wanted.until, bytes.fromhex(wanted.before_id))
            clauses.append(("(created_at < %s OR id > %s)", *cursor))
    return [*clauses, ("top_level",)] if query.top_level else clauses


def _text_clauses(wanted: Filter) -> list[Clause]:
    """The index finds the texts that hold the words, and the text itself shows their order."""
    runs = search.phrases(wanted.search or "")
    if not runs:
        return [("false",)]
    terms = " & ".join(" & ".join(lexemes(run)) + ":*" for run in runs)
    in_order = (("strpos(' ' || words, %s) > 0", " " + " ".join(run)) for run in runs)
    return [("lexemes @@ %s::tsquery", terms), *in_order]


def _has_tag(name: str, values: Collection[str]) -> Clause:
    return ("tags && %s::bytea[]", [tag_key(name, value) for value in values])


def _among(column: str, values: Collection[object]) -> Clause:
    """With one value, an index is read in order."""
    if not values:
        return ("false",)
    return (f"{column} = %s", *values) if len(values) == 1 else (f"{column} = ANY(%s)", [*values])
