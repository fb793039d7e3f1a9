"""Reads from SQLite. Indexes are chosen by hand: a new file has no statistics."""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec

from buzz_core.nostr import Filter
from buzz_core.protocol.kinds import Kind
from relay import limits
from relay.state import GLOBAL
from relay.store.sql import Clause, ScopedQuery, Source, all_of
from relay.store.sqlite import search_index
from relay.store.sqlite.search_index import origin_words

_BY_TAG = "tags t CROSS JOIN events e ON e.seq = t.seq"
_BY_AUTHOR = "events e INDEXED BY by_author"
_FEW_EVENTS = 1000
_NEWEST_FIRST = "e.created_at DESC, e.id"
_AUTHORS_WORTH_AN_INDEX = 20
_ORIGINS_WORTH_A_TEST = 20


class SqliteReader:
    events_by_root = "events e INDEXED BY by_root"

    def __init__(
        self, database: sqlite3.Connection, before_each: Callable[[], None] = lambda: None
    ) -> None:
        self._database = database
        self._before_each = before_each

    def run(
        self, statement: str, parameters: Sequence[object] = (), *, replan: bool = False
    ) -> sqlite3.Cursor:
        self._before_each()
        return self._database.execute(statement, parameters)

    def among(self, column: str, values: Collection[object]) -> Clause:
        if len(values) == 1:
            return (f"{column} = ?", *values)
        if isinstance(next(iter(values), None), bytes):  # JSON cannot hold these.
            return (f"{column} IN ({','.join('?' * len(values))})", *values)
        # One parameter however many values: SQLite limits their number, and a scope has no limit.
        listed = msgspec.json.encode(values).decode()
        return (f"{column} IN (SELECT value FROM json_each(?))", listed)

    def has_tag(self, name: str, values: Collection[str]) -> Clause:
        among, *parameters = self.among("own.value", values)
        test = (
            f"EXISTS (SELECT 1 FROM tags own WHERE own.name = ? AND {among} "
            "AND own.created_at = e.created_at AND own.seq = e.seq)"
        )
        return (test, name, *parameters)

    def source(self, query: ScopedQuery) -> Source:
        wanted = query.wanted
        if wanted.ids is not None:
            return Source("events e INDEXED BY by_id", [], _NEWEST_FIRST)
        if wanted.tags:
            name, values = min(wanted.tags.items(), key=lambda item: len(item[1]))
            bounds = (wanted.since or 0, 2**53 if wanted.until is None else wanted.until)
            clauses = [("t.name = ? AND t.created_at BETWEEN ? AND ?", name, *bounds)]
            if wanted.kinds is not None:
                clauses.append(self.among("t.kind", wanted.kinds))
            clauses.append(self.among("t.value", values))
            if len(values) == 1:
                return Source(_BY_TAG, clauses, "t.created_at DESC, e.id")
            tests, *parameters = all_of(clauses)
            tagged = (f"e.seq IN (SELECT t.seq FROM tags t WHERE {tests})", *parameters)
            return Source("events e NOT INDEXED", [tagged], _NEWEST_FIRST)
        # Every stored kind is listed, so that an index on kind is read in order for each.
        kinds = [self.among("e.kind", list(Kind))] if wanted.kinds is None else []
        few_authors = wanted.authors is not None and len(wanted.authors) <= _AUTHORS_WORTH_AN_INDEX
        by_author = wanted.authors is not None and list(query.scope.channels) == [GLOBAL]
        if by_author or (
            few_authors and (GLOBAL in query.scope.channels or self._wrote_little(wanted))
        ):
            return Source(_BY_AUTHOR, kinds, _NEWEST_FIRST)
        return Source("events e INDEXED BY by_channel", kinds, _NEWEST_FIRST)

    def text_sources(self, query: ScopedQuery, phrases: list[list[str]]) -> Iterator[Source]:
        """One for the recent texts, and one for each partition that has the words."""
        yield Source(
            "recent_texts texts CROSS JOIN events e ON e.seq = texts.seq",
            [("instr(' ' || words, ?)", " " + " ".join(each)) for each in phrases],
            "texts.seq DESC",
        )
        origins = _origin_tests(query)
        words = {word for run in phrases for word in run}
        since, until = query.wanted.since, query.wanted.until
        for number in search_index.partitions_with(self._database, words, since, until):
            groups = [search_index.completions(self._database, number, each) for each in phrases]
            match = [*(f"words : ({' OR '.join(group)})" for group in groups), *origins]
            yield Source(
                f"texts_{number} texts CROSS JOIN events e ON e.seq = texts.rowid",
                [(f"texts_{number} MATCH ?", " AND ".join(match))],
                "texts.rowid DESC",
            )

    def tag_source(self, name: str, value: str, kind: int | None) -> Source:
        of_kind = [] if kind is None else [("t.kind = ?", kind)]
        clauses = [("t.name = ? AND t.value = ?", name, value), *of_kind]
        return Source(_BY_TAG, clauses, "t.created_at, t.seq")

    def page(
        self, source: Source, clauses: Sequence[Clause], limit: int, offset: int = 0
    ) -> list[bytes]:
        found, parameters = source.filtered(*clauses)
        if source.tables == _BY_AUTHOR and limit:
            # That index has no ids, so SQLite would sort all that they ever wrote. By date alone
            # it stops early, which finds how far back the page goes.
            dates = f"SELECT e.created_at FROM {found} ORDER BY 1 DESC LIMIT 1 OFFSET ?"
            for (oldest,) in self.run(dates, [*parameters, limit + offset - 1]).fetchall():
                found, parameters = source.filtered(("e.created_at >= ?", oldest), *clauses)
        # Only numbers are sorted, since an event may be large.
        chosen = f"SELECT e.seq FROM {found} ORDER BY {source.order} LIMIT ? OFFSET ?"
        return self._until_full(chosen, [*parameters, limit, offset])

    def load(self, sequence: list[int]) -> list[bytes]:
        return self._until_full("SELECT value AS seq FROM json_each(?)", [str(sequence)])

    def words_between(self, first: int, last: int) -> dict[int, str]:
        return search_index.words_between(self._database, first, last)

    def record_key(self, key: str) -> str:
        return key

    def _wrote_little(self, wanted: Filter) -> bool:
        """If so, reading all their events is quicker than looking for them in a busy channel."""
        among, *keys = self.among("e.author", [*map(bytes.fromhex, wanted.authors or ())])
        statement = f"SELECT 1 FROM {_BY_AUTHOR} WHERE {among} LIMIT 1 OFFSET {_FEW_EVENTS}"
        return not self.run(statement, keys).fetchall()

    def _until_full(self, chosen: str, parameters: Sequence[object]) -> list[bytes]:
        statement = f"SELECT json FROM ({chosen}) chosen CROSS JOIN events USING (seq)"
        events, room = [], limits.RESULT_BYTES
        for (event,) in self.run(statement, parameters):
            events.append(event)
            if (room := room - len(event)) < 0:
                break
        return events


def _origin_tests(query: ScopedQuery) -> list[str]:
    channels, authors = query.scope.channels, query.wanted.authors or ()
    choices = (
        [_quoted(origin_words(channel, "")[0]) for channel in channels],
        [origin_words("", author)[1] for author in authors],
    )
    return [f"origin : ({' OR '.join(x)})" for x in choices if 0 < len(x) <= _ORIGINS_WORTH_A_TEST]


def _quoted(text: str) -> str:
    """A repository's place has punctuation, which FTS5 would take for its own."""
    return '"' + text.replace('"', '""') + '"'
