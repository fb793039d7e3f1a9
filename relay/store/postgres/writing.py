"""Writes to PostgreSQL."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from buzz_core.nostr import Event
from buzz_core.protocol.chat import search
from relay.audit import AuditLink
from relay.state import StoredEvent
from relay.store import FEED_CLEANUP_SECONDS
from relay.store.postgres.connections import TimedConnection
from relay.store.postgres.schema import lexemes, tag_key
from relay.store.sql import MAX_BUFFERED, READER, indexed_tags, row_of

_START = """
    SELECT (SELECT coalesce(max(seq), 0) FROM events),
        ARRAY(SELECT id FROM events WHERE id = ANY(?::bytea[])), last.*
    FROM (SELECT) one LEFT JOIN (SELECT * FROM audit ORDER BY seq DESC LIMIT 1) last ON true
"""
_WORTH_STATISTICS = 1024


class PostgresWriter:
    """It holds the one lock for writers."""

    def __init__(self, database: TimedConnection, expected: Collection[str]) -> None:
        self._database = database
        self._events: dict[str, list[object]] = {}
        ids = [bytes.fromhex(id_) for id_ in expected]
        ((self._last_seq, stored, *last),) = database.run(_START, [ids], replan=True)
        self._doubled_at = max(2 ** self._last_seq.bit_length(), _WORTH_STATISTICS)
        self.last_link = AuditLink._make(last) if last[0] else None
        self.absent = set(expected) - {id_.hex() for id_ in stored}

    def run(
        self, statement: str, parameters: Sequence[object] = (), *, replan: bool = False
    ) -> list[Any]:
        if " events" in statement:
            self.flush()
        return self._database.run(statement, parameters, replan=replan)

    def insert(self, stored_event: StoredEvent, files: Collection[str]) -> None:
        if len(self._events) >= MAX_BUFFERED:
            self.flush()
        self._last_seq += 1
        self.absent.discard(stored_event.event.id)
        keys = [tag_key(*tag) for tag in indexed_tags(stored_event, files)]
        row = [self._last_seq, *row_of(stored_event), keys or None, None, None]
        self._events[stored_event.event.id] = row

    def hide(self, event_id: str) -> None:
        changes = "hidden = true, slot = NULL, words = NULL, lexemes = NULL"
        self.run(f"UPDATE events SET {changes} WHERE id = ?", [bytes.fromhex(event_id)])

    def overwrite(self, event: Event, tombstone: Event) -> None:
        statement = "UPDATE events SET json = ?, tags = NULL WHERE id = ?"
        self.run(statement, (tombstone.to_json(), bytes.fromhex(event.id)))

    def restrict(self, stored_event: StoredEvent) -> None:
        readers = stored_event.readers or ()
        keys = [tag_key(READER, each) for each in readers]
        statement = "UPDATE events SET readers = ?, tags = tags || ?::bytea[] WHERE id = ?"
        self.run(statement, (" ".join(readers), keys, bytes.fromhex(stored_event.event.id)))

    def discard(self, event: Event) -> None:
        self.run("DELETE FROM events WHERE id = ?", [bytes.fromhex(event.id)])

    def clean_up(self) -> bool:
        """The feed holds whole events. A process that has not yet read these rows starts over."""
        statement = "DELETE FROM feed WHERE at < now() - ? * interval '1s'"
        self.run(statement, [FEED_CLEANUP_SECONDS])
        return False

    def index_text(self, stored_event: StoredEvent, text: str) -> None:
        words = search.words(text)
        columns = [" ".join(words), " ".join(lexemes(set(words)))]
        if row := self._events.get(stored_event.event.id):
            row[-2:] = columns
        else:
            statement = "UPDATE events SET words = ?, lexemes = ?::tsvector WHERE id = ?"
            self.run(statement, [*columns, bytes.fromhex(stored_event.event.id)])

    def flush(self, links: Sequence[AuditLink] = ()) -> None:
        if self._events:
            self._copy("events", self._events.values())
            self._events = {}
        if links:
            self._copy("audit", links)

    def analyze_if_grown(self) -> None:
        """Autovacuum may be late or off, and without statistics a page sorts its whole channel."""
        if self._last_seq >= self._doubled_at:
            self.run("ANALYZE (SKIP_LOCKED) events", replan=True)

    def _copy(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self._database.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
