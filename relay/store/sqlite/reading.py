"""Reads from SQLite."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache, partial

import msgspec

from buzz_core.nostr import Event, Filter
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat import search
from relay import limits
from relay.audit import AuditLink
from relay.state import GLOBAL, StoredEvent
from relay.store import EventCopy, EventRow, Record, ReplyRow, Scope, ScopedQuery
from relay.store.records import FILE, STORED_EVENT_COLUMNS, RecordReader, stored_event_from
from relay.store.sqlite import filters, search_index
from relay.store.sqlite.search_index import origin_words

_TAGGED = "tags t CROSS JOIN events e USING (seq) WHERE t.name = ? AND t.value = ? AND NOT hidden"
_FEW = 20

_Source = tuple[str, list[object]]
"""What follows FROM, and its parameters."""


class SqliteSnapshot(RecordReader):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._run: Callable[..., sqlite3.Cursor] = database.execute
        super().__init__()

    def query(self, query: ScopedQuery, limit: int) -> list[bytes]:
        source, order, clauses = filters.entry_point(query)
        tests, parameters = filters.where(query, *clauses)
        statement = f"SELECT e.seq FROM {source} WHERE {tests} ORDER BY {order} LIMIT ?"
        return self._load(seq for (seq,) in self._run(statement, [*parameters, limit]))

    def search(self, query: ScopedQuery, offset: int, limit: int) -> list[bytes]:
        candidates: list[tuple[int, str]] = []
        for source, parameters in self._text_matches(query):
            candidates += self._run(
                f"SELECT e.seq, substr(words, 1, {search.RANKED_CHARACTERS}) FROM {source} "
                "ORDER BY texts.rowid DESC LIMIT ?",
                [*parameters, limits.SEARCH_CANDIDATES - len(candidates)],
            )
            if len(candidates) == limits.SEARCH_CANDIDATES:
                break
        ranked = search.best_first(candidates, query.wanted.search or "")
        return self._load(ranked[offset : offset + limit])

    def count(self, query: ScopedQuery) -> int:
        if query.wanted.search is None:
            table, _, clauses = filters.entry_point(query)
            tests, parameters = filters.where(query, *clauses)
            sources: Iterable[_Source] = [(f"{table} WHERE {tests}", parameters)]
        else:
            sources = self._text_matches(query)
        counts = (self._run(f"SELECT count(*) FROM {x}", values) for x, values in sources)
        return sum(cursor.fetchone()[0] for cursor in counts)

    def replies(
        self, root: str, depth: int, after: tuple[int, str], scope: Scope, limit: int
    ) -> list[bytes]:
        position = ("(e.created_at, e.id) > (?, ?)", after[0], bytes.fromhex(after[1]))
        in_thread = ("e.root = ? AND e.depth <= ?", root, depth)
        tests, parameters = filters.where(ScopedQuery(Filter(), scope), in_thread, position)
        statement = (
            f"SELECT e.seq FROM events e INDEXED BY by_root WHERE {tests} "
            "ORDER BY e.created_at, e.id LIMIT ?"
        )
        return self._load(seq for (seq,) in self._run(statement, [*parameters, limit]))

    def outline(self, roots: Collection[str]) -> list[ReplyRow]:
        rows = self._run(
            "SELECT id, parent, author, created_at, hidden FROM events INDEXED BY by_root "
            "WHERE root IN (SELECT value FROM json_each(?))",
            [msgspec.json.encode(roots).decode()],
        )
        return [
            ReplyRow(id_.hex(), parent, author.hex(), *rest) for id_, parent, author, *rest in rows
        ]

    def has(self, event_id: str) -> bool:
        return self._seq(event_id) is not None

    def event(self, event_id: str) -> StoredEvent | None:
        return self._find("id = ?", bytes.fromhex(event_id)) if is_hex_id(event_id) else None

    def event_in_slot(self, kind: int, author: str, slot: str) -> StoredEvent | None:
        if not is_hex_id(author):
            return None
        return self._find("author = ? AND kind = ? AND slot = ?", bytes.fromhex(author), kind, slot)

    def newest(self, channel: str, kind: int) -> Event | None:
        stored_event = self._find(
            "channel = ? AND kind = ? ORDER BY created_at DESC, id", channel, kind
        )
        return stored_event.event if stored_event else None

    def referring_to(self, event_id: str, kind: int) -> list[Event]:
        rows = self._run(
            f"SELECT json FROM {_TAGGED} AND t.kind = ?", (tags.TARGET, event_id, kind)
        )
        return [Event.from_json(event) for (event,) in rows]

    def linking_to(self, sha256: str) -> Iterator[StoredEvent]:
        return (
            stored_event_from(*row)
            for row in self._run(f"SELECT {STORED_EVENT_COLUMNS} FROM {_TAGGED}", (FILE, sha256))
        )

    def stored_in(self, place: str, limit: int) -> list[Event]:
        rows = self._run("SELECT json FROM events WHERE channel = ? LIMIT ?", (place, limit))
        return [Event.from_json(event) for (event,) in rows]

    def of_kinds(self, kinds: Collection[int], *, hidden: bool) -> list[StoredEvent]:
        rows = self._run(
            f"SELECT {STORED_EVENT_COLUMNS} FROM events e "
            "WHERE hidden = ? AND kind IN (SELECT value FROM json_each(?))",
            (hidden, str([*map(int, kinds)])),
        )
        return [stored_event_from(*row) for row in rows]

    def records(self, sort: str | None = None) -> Iterator[Record]:
        test, parameters = ("WHERE sort = ?", [sort]) if sort else ("", [])
        return map(Record._make, self._run(f"SELECT * FROM records {test}", parameters))

    def size(self) -> int:
        return int(self._run("SELECT count(*) FROM events").fetchone()[0])

    def rows(self) -> Iterator[EventRow]:
        return map(
            EventRow._make,
            self._run("SELECT id, json, channel, readers, hidden FROM events ORDER BY seq"),
        )

    def event_copies(self) -> Iterator[EventCopy]:
        indexed = set(search_index.partitions(self._database))
        words_of = lru_cache(1)(partial(search_index.words_of, self._database))
        rows = self._run(f"SELECT seq, hidden, {STORED_EVENT_COLUMNS} FROM events e ORDER BY seq")
        for seq, hidden, *rest in rows:
            partition = seq // search_index.PARTITION_EVENTS
            words = words_of(partition).get(seq) if partition in indexed else None
            yield EventCopy(stored_event_from(*rest), bool(hidden), words)

    def links(self) -> Iterator[AuditLink]:
        return map(AuditLink._make, self._run("SELECT * FROM audit ORDER BY seq"))

    def _text_matches(self, query: ScopedQuery) -> Iterator[_Source]:
        """Yield the matches in each partition that has the words, the newest first."""
        runs = search.phrases(query.wanted.search or "")
        if not runs:
            return
        origins = _origin_tests(query)
        tests, parameters = filters.where(query)
        for number in search_index.partitions(self._database):
            groups = [search_index.completions(self._database, number, run) for run in runs]
            if all(groups):
                match = [*(f"words : ({' OR '.join(group)})" for group in groups), *origins]
                yield (
                    f"texts_{number} texts CROSS JOIN events e ON e.seq = texts.rowid "
                    f"WHERE texts_{number} MATCH ? AND {tests}",
                    [" AND ".join(match), *parameters],
                )

    def _load(self, sequence: Iterable[int]) -> list[bytes]:
        statement = "SELECT e.json FROM json_each(?) CROSS JOIN events e ON e.seq = value"
        events, size = [], 0
        for (event,) in self._run(statement, [str(list(sequence))]):
            events.append(event)
            size += len(event)
            if size > limits.RESULT_BYTES:
                break
        return events

    def _value(self, sort: str, key: str) -> bytes | None:
        statement = "SELECT value FROM records WHERE sort = ? AND key = ?"
        return next((value for (value,) in self._run(statement, (sort, key))), None)

    def _seq(self, event_id: str) -> int | None:
        row = self._run("SELECT seq FROM events WHERE id = ?", [bytes.fromhex(event_id)]).fetchone()
        return int(row[0]) if row else None

    def _find(self, condition: str, *parameters: object) -> StoredEvent | None:
        statement = (
            f"SELECT {STORED_EVENT_COLUMNS} FROM events e WHERE NOT hidden AND {condition} LIMIT 1"
        )
        row = self._run(statement, parameters).fetchone()
        return stored_event_from(*row) if row else None


def _origin_tests(query: ScopedQuery) -> list[str]:
    channels, authors = query.scope.channels, query.wanted.authors or ()
    choices = (
        [] if GLOBAL in channels else [origin_words(channel, "")[0] for channel in channels],
        [origin_words("", author)[1] for author in authors],
    )
    return [f"origin : ({' OR '.join(each)})" for each in choices if 0 < len(each) <= _FEW]
