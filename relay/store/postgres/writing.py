"""Writes to PostgreSQL."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from buzz_core.nostr import Event
from buzz_core.protocol.chat import search
from relay.audit import AuditLink
from relay.state import StoredEvent
from relay.store import FEED_CLEANUP_SECONDS, Record
from relay.store.postgres.connections import TimedConnection
from relay.store.postgres.reading import PostgresSnapshot
from relay.store.postgres.schema import lexemes, tag_key
from relay.store.records import MAX_BUFFERED, READER, RecordWriter, indexed_tags, row_of

_START = """
    SELECT (SELECT coalesce(max(seq), 0) FROM events),
        ARRAY(SELECT id FROM events WHERE id = ANY(%s::bytea[])), last.*
    FROM (SELECT) one LEFT JOIN (SELECT * FROM audit ORDER BY seq DESC LIMIT 1) last ON true
"""
_WORTH_STATISTICS = 1024


class PostgresTransaction(PostgresSnapshot, RecordWriter):
    """It holds the one lock for writers. Rows wait in buffers, and go in together."""

    def __init__(self, database: TimedConnection, expected: Collection[str]) -> None:
        super().__init__(database)
        self._events: dict[str, list[object]] = {}
        self._links = []
        ids = [bytes.fromhex(id_) for id_ in expected]
        ((self._last_seq, stored, *last),) = self._planned(_START, [ids])
        self._doubled_at = max(2 ** self._last_seq.bit_length(), _WORTH_STATISTICS)
        self._last_link = AuditLink._make(last) if last[0] else None
        self._absent = set(expected) - {id_.hex() for id_ in stored}

    def has(self, event_id: str) -> bool:
        return event_id not in self._absent and super().has(event_id)

    def insert(self, stored_event: StoredEvent, files: Collection[str]) -> None:
        if len(self._events) >= MAX_BUFFERED:
            self._flush_events()
        self._last_seq += 1
        self._absent.discard(stored_event.event.id)
        keys = [tag_key(*tag) for tag in indexed_tags(stored_event, files)]
        self._events[stored_event.event.id] = [
            self._last_seq,
            *row_of(stored_event),
            keys or None,
            None,
            None,
        ]

    def hide(self, event_id: str) -> None:
        changes = "hidden = true, slot = NULL, words = NULL, lexemes = NULL"
        self._run(f"UPDATE events SET {changes} WHERE id = %s", [bytes.fromhex(event_id)])

    def overwrite(self, event: Event, tombstone: Event) -> None:
        statement = "UPDATE events SET json = %s, tags = NULL WHERE id = %s"
        self._run(statement, (tombstone.to_json(), bytes.fromhex(event.id)))

    def restrict(self, stored_event: StoredEvent) -> None:
        readers = stored_event.readers or ()
        keys = [tag_key(READER, each) for each in readers]
        statement = "UPDATE events SET readers = %s, tags = tags || %s::bytea[] WHERE id = %s"
        self._run(statement, (" ".join(readers), keys, bytes.fromhex(stored_event.event.id)))

    def discard(self, event: Event) -> None:
        self._run("DELETE FROM events WHERE id = %s", [bytes.fromhex(event.id)])

    def clean_up(self) -> bool:
        """The feed holds whole events. A process that has not yet read these rows starts over."""
        statement = "DELETE FROM feed WHERE at < now() - %s * interval '1s'"
        self._run(statement, [FEED_CLEANUP_SECONDS])
        return False

    def index_text(self, stored_event: StoredEvent, text: str) -> None:
        words = search.words(text)
        columns = [" ".join(words), " ".join(lexemes(set(words)))]
        if row := self._events.get(stored_event.event.id):
            row[-2:] = columns
        else:
            statement = "UPDATE events SET words = %s, lexemes = %s::tsvector WHERE id = %s"
            self._run(statement, [*columns, bytes.fromhex(stored_event.event.id)])

    def put_record(self, record: Record) -> None:
        self._run(
            "INSERT INTO records VALUES (%s, %s, %s) "
            "ON CONFLICT (sort, key) DO UPDATE SET value = excluded.value",
            (record.sort, record.key.encode(), record.value),
        )

    def flush(self) -> None:
        self._flush_events()
        if self._links:
            self._copy("audit", self._links)
            self._links = []

    def finish(self) -> None:
        self.flush()
        if self._last_seq >= self._doubled_at:
            # Autovacuum may be late or off, and without statistics a page sorts its whole channel.
            self._run("ANALYZE (SKIP_LOCKED) events", prepare=False)

    def _drop(self, sort: str, key: str) -> None:
        self._run("DELETE FROM records WHERE sort = %s AND key = %s", (sort, key.encode()))

    def _run(
        self, statement: str, parameters: Sequence[object] = (), prepare: bool | None = None
    ) -> list[Any]:
        if " events" in statement:
            self._flush_events()
        return super()._run(statement, parameters, prepare)

    def _flush_events(self) -> None:
        if self._events:
            self._copy("events", self._events.values())
            self._events = {}

    def _copy(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self._database.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
