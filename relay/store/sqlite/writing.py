"""Writes to SQLite."""

import sqlite3
from collections.abc import Collection, Sequence

import msgspec

from buzz_core.protocol import media, search
from relay.audit import Link
from relay.state import Filed
from relay.store import Record
from relay.store.records import MAX_BUFFERED, RecordWriter, indexed_tags, row_of
from relay.store.sqlite.reading import SqliteSnapshot
from relay.store.sqlite.schema import origin_words

_MAX_ROWS = 128


class SqliteTransaction(SqliteSnapshot, RecordWriter):
    """Rows wait in buffers and go in many to a statement.

    Each statement gives up the interpreter lock and must win it back from the event loop, which
    costs more than the row itself.
    """

    def __init__(self, database: sqlite3.Connection, expected: Collection[str]) -> None:
        super().__init__(database)
        self._database = database
        self._events: dict[str, tuple[object, ...]] = {}
        self._tags: list[tuple[object, ...]] = []
        self._texts: dict[int | None, tuple[str, str] | None] = {}
        self._links: list[Link] = []
        self._run = self._run_after_buffers
        last = database.execute("SELECT * FROM audit ORDER BY seq DESC LIMIT 1").fetchone()
        self._last_link = Link._make(last) if last else None
        self._last_seq: int = database.execute("SELECT ifnull(max(seq), 0) FROM events").fetchone()[
            0
        ]
        self._absent = self._absent_among(expected)

    def has(self, event_id: str) -> bool:
        return event_id not in self._absent and super().has(event_id)

    def insert(self, filed: Filed, files: Collection[str]) -> None:
        if len(self._events) >= MAX_BUFFERED:
            self.flush()
        event = filed.event
        seq = self._last_seq = self._last_seq + 1
        self._absent.discard(event.id)
        self._events[event.id] = (seq, *row_of(filed))
        self._tags += (
            (*tag, event.created_at, seq, event.kind) for tag in indexed_tags(filed, files)
        )

    def hide(self, event_id: str) -> None:
        seq = self._seq(event_id)
        self._run("UPDATE events SET hidden = 1, slot = NULL WHERE seq = ?", [seq])
        self._texts[seq] = None

    def discard(self, event_id: str) -> None:
        filed, seq = self.event(event_id), self._seq(event_id)
        assert filed, "only the occupant of a slot is discarded"
        self._run("DELETE FROM events WHERE seq = ?", [seq])
        self._texts[seq] = None
        indexed = indexed_tags(filed, media.files_linked_by(filed.event))
        self._database.executemany(
            "DELETE FROM tags WHERE (name, value, created_at, seq) = (?, ?, ?, ?)",
            [(*tag, filed.event.created_at, seq) for tag in indexed],
        )

    def index_text(self, filed: Filed, text: str) -> None:
        event = filed.event
        seq = (
            self._last_seq if next(reversed(self._events), "") == event.id else self._seq(event.id)
        )
        origin = " ".join(origin_words(filed.channel, event.pubkey))
        self._texts[seq] = (" ".join(search.words(text)), origin)

    def put_record(self, record: Record) -> None:
        self._run("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", record)

    def flush(self) -> None:
        self._flush_events()
        self._insert_rows("INSERT INTO audit", self._links)
        if gone := [seq for seq, text in self._texts.items() if text is None]:
            self._run(
                "DELETE FROM texts WHERE rowid IN (SELECT value FROM json_each(?))", [str(gone)]
            )
        if texts := [(seq, *text) for seq, text in self._texts.items() if text]:
            self._insert_rows("INSERT OR REPLACE INTO texts (rowid, words, origin)", texts)
            words = msgspec.json.encode(set(" ".join(text[1] for text in texts).split())).decode()
            self._run("INSERT OR IGNORE INTO vocabulary SELECT value FROM json_each(?)", [words])
        self._links, self._texts = [], {}

    def _flush_events(self) -> None:
        self._insert_rows("INSERT INTO events", list(self._events.values()))
        self._insert_rows("INSERT INTO tags", self._tags)
        self._events, self._tags = {}, []

    def _run_after_buffers(
        self, statement: str, parameters: Sequence[object] = (), /
    ) -> sqlite3.Cursor:
        """No lookup reads the audit chain or the search index, so those buffers can wait."""
        if self._events:
            self._flush_events()
        return self._database.execute(statement, parameters)

    def _insert_rows(self, insert: str, rows: Sequence[Sequence[object]]) -> None:
        # Powers of two, so that few enough statements are compiled for all to stay cached.
        done = 0
        while done < len(rows):
            count = min(1 << (len(rows) - done).bit_length() - 1, _MAX_ROWS)
            marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
            values = [value for row in rows[done : done + count] for value in row]
            self._database.execute(f"{insert} VALUES {marks}", values)
            done += count

    def _absent_among(self, ids: Collection[str]) -> set[str]:
        ids = list(ids)[:MAX_BUFFERED]
        statement = f"SELECT id FROM events WHERE id IN ({','.join('?' * len(ids))})"
        stored = self._database.execute(statement, [bytes.fromhex(id_) for id_ in ids])
        return set(ids) - {id_.hex() for (id_,) in stored}

    def _drop(self, sort: str, key: str) -> None:
        self._run("DELETE FROM records WHERE sort = ? AND key = ?", (sort, key))
