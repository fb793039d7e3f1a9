"""Writes to SQLite."""

import sqlite3
from collections.abc import Collection, Sequence

from buzz_core.nostr import Event
from buzz_core.protocol.chat import media, search
from relay.audit import AuditLink
from relay.state import StoredEvent
from relay.store.sql import MAX_BUFFERED, READER, indexed_tags, row_of
from relay.store.sqlite import search_index
from relay.store.sqlite.bulk import insert_rows

_START = """
    SELECT (SELECT ifnull(max(seq), 0) FROM events),
        (SELECT group_concat(hex(id)) FROM events WHERE id IN ({})), last.*
    FROM (SELECT 1) LEFT JOIN audit last ON last.seq = (SELECT max(seq) FROM audit)
"""


class SqliteWriter:
    def __init__(self, database: sqlite3.Connection, expected: Collection[str]) -> None:
        self._database = database
        self._events: dict[str, tuple[object, ...]] = {}
        self._tags: list[tuple[object, ...]] = []
        self._texts: dict[int, search_index.Entry] = {}
        self._outdated_texts: set[int] = set()
        ids = list(expected)[:MAX_BUFFERED]
        statement = _START.format(",".join("?" * len(ids)))
        ((last_seq, stored, *last),) = database.execute(statement, [*map(bytearray.fromhex, ids)])
        self.last_link = AuditLink._make(last) if last[0] is not None else None
        self.absent = set(ids).difference((stored or "").lower().split(","))
        self._last_seq: int = last_seq
        self._flushed_seq = self._last_seq

    def insert(self, stored_event: StoredEvent, files: Collection[str]) -> None:
        if len(self._events) >= MAX_BUFFERED:
            self.flush()
        event = stored_event.event
        self._last_seq += 1
        seq = self._last_seq
        self.absent.discard(event.id)
        self._events[event.id] = (seq, *row_of(stored_event))
        for name, value in indexed_tags(stored_event, files):
            self._tags.append((name, value, event.created_at, seq, event.kind))

    def hide(self, event_id: str) -> None:
        seq = self._remove_text(event_id)
        self._run("UPDATE events SET hidden = 1, slot = NULL WHERE seq = ?", [seq])

    def overwrite(self, event: Event, tombstone: Event) -> None:
        seq = self._remove_tags(event)
        self._run("UPDATE events SET json = ? WHERE seq = ?", (tombstone.to_json(), seq))

    def restrict(self, stored_event: StoredEvent) -> None:
        event, readers = stored_event.event, stored_event.readers or ()
        seq = self._seq(event.id)
        self._run("UPDATE events SET readers = ? WHERE seq = ?", (" ".join(readers), seq))
        rows = [(READER, each, event.created_at, seq, event.kind) for each in readers]
        insert_rows(self._database, "INSERT INTO tags", rows)

    def discard(self, event: Event) -> None:
        self._remove_text(event.id)
        self._run("DELETE FROM events WHERE seq = ?", [self._remove_tags(event)])

    def index_text(self, stored_event: StoredEvent, text: str) -> None:
        event = stored_event.event
        is_new = next(reversed(self._events), "") == event.id
        seq = self._last_seq if is_new else self._remove_text(event.id)
        origin = " ".join(search_index.origin_words(stored_event.channel, event.pubkey))
        self._texts[seq] = (seq, " ".join(search.words(text)), origin)

    def clean_up(self) -> bool:
        self.flush()
        return search_index.rebuild_one(self._database)

    def flush(self, links: Sequence[AuditLink] = ()) -> None:
        self.flush_events()
        insert_rows(self._database, "INSERT INTO audit", links)
        search_index.remove(self._database, self._outdated_texts)
        every = search_index.RECENT_EVENTS
        is_due = self._flushed_seq // every != self._last_seq // every
        may_wait = not is_due and self._outdated_texts.isdisjoint(self._texts)
        search_index.add(self._database, [*self._texts.values()], may_wait=may_wait)
        self._texts, self._outdated_texts, self._flushed_seq = {}, set(), self._last_seq

    def flush_events(self) -> None:
        """This is enough before a lookup: none reads the audit chain or the search index."""
        if self._events:
            insert_rows(self._database, "INSERT INTO events", list(self._events.values()))
            insert_rows(self._database, "INSERT INTO tags", self._tags)
            self._events, self._tags = {}, []

    def _remove_text(self, event_id: str) -> int:
        seq = self._seq(event_id)
        self._texts.pop(seq, None)
        self._outdated_texts.add(seq)
        return seq

    def _remove_tags(self, event: Event) -> int:
        statement = "SELECT seq, readers FROM events WHERE id = ?"
        seq, readers = self._run(statement, [bytes.fromhex(event.id)]).fetchone()
        stored_event = StoredEvent(event, readers=tuple((readers or "").split()))
        self._database.executemany(
            "DELETE FROM tags WHERE (name, value, created_at, seq) = (?, ?, ?, ?)",
            [
                (*tag, event.created_at, seq)
                for tag in indexed_tags(stored_event, media.files_linked_by(event))
            ],
        )
        return int(seq)

    def _seq(self, event_id: str) -> int:
        ((seq,),) = self._run("SELECT seq FROM events WHERE id = ?", [bytes.fromhex(event_id)])
        return int(seq)

    def _run(self, statement: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        self.flush_events()
        return self._database.execute(statement, parameters)
