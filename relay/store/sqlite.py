"""The default store: one SQLite file in WAL mode."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from buzz_core.local.stores import open_database
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from relay import limits
from relay.state import ChannelState, Directory, Filed
from relay.store import Query, StoreFailure, search, sql


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._writing = open_database(path, sql.MIGRATIONS)
        self._reading = open_database(path, sql.MIGRATIONS)

    @contextmanager
    def transaction(self) -> Iterator["SqliteTransaction"]:
        with _transaction(self._writing, "IMMEDIATE"):
            yield SqliteTransaction(self._writing)

    def directory(self) -> Directory:
        rows = self._reading.execute("SELECT id, state FROM channels")
        channels = {id_: msgspec.json.decode(state, type=ChannelState) for id_, state in rows}
        return Directory(channels, dict(self._reading.execute("SELECT agent, owner FROM owners")))

    def query(self, queries: Sequence[Query]) -> list[bytes]:
        with _transaction(self._reading, "DEFERRED"):
            matches = dict.fromkeys(
                seq
                for query in queries
                for (seq,) in self._reading.execute(*sql.select(query, _row_limit(query)))
            )
            return list(self._load(list(matches)))

    def count(self, queries: Sequence[Query]) -> int:
        with _transaction(self._reading, "DEFERRED"):
            return sum(self._reading.execute(*sql.count(query)).fetchone()[0] for query in queries)

    def close(self) -> None:
        self._reading.close()
        self._writing.close()

    def _load(self, sequence: list[int]) -> Iterator[bytes]:
        """Yield events in this order. An answer of huge events ends early, as a short page."""
        statement = "SELECT events.json FROM json_each(?) CROSS JOIN events ON seq = value"
        size = 0
        for (event,) in self._reading.execute(statement, [str(sequence)]):
            size += len(event)
            if size > limits.RESULT_BYTES:
                return
            yield event


class SqliteTransaction:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._run_many = database.executemany
        self._channels: dict[str, ChannelState | None] = {}

    def has(self, event_id: str) -> bool:
        return self._seq(event_id) is not None

    def event(self, event_id: str) -> Filed | None:
        return self._find("id = ?", bytes.fromhex(event_id)) if is_hex_id(event_id) else None

    def occupant(self, kind: int, author: str, slot: str) -> Filed | None:
        if not is_hex_id(author):
            return None
        return self._find("author = ? AND kind = ? AND slot = ?", bytes.fromhex(author), kind, slot)

    def newest(self, channel: str, kind: int) -> Event | None:
        filed = self._find("channel = ? AND kind = ? ORDER BY created_at DESC, id", channel, kind)
        return filed.event if filed else None

    def referring_to(self, event_id: str, kind: int) -> list[Event]:
        statement = (
            "SELECT json FROM tags CROSS JOIN events USING (seq) "
            "WHERE name = ? AND value = ? AND kind = ? AND NOT hidden"
        )
        rows = self._run(statement, (tags.TARGET, event_id, kind))
        return [Event.from_json(event) for (event,) in rows]

    def channel(self, channel_id: str) -> ChannelState | None:
        if channel_id not in self._channels:
            row = self._run("SELECT state FROM channels WHERE id = ?", [channel_id]).fetchone()
            self._channels[channel_id] = row and msgspec.json.decode(row[0], type=ChannelState)
        return self._channels[channel_id]

    def owner_of(self, agent: str) -> str | None:
        row = self._run("SELECT owner FROM owners WHERE agent = ?", [agent]).fetchone()
        return str(row[0]) if row else None

    def insert(self, filed: Filed) -> None:
        event = filed.event
        identity = (bytes.fromhex(event.id), bytes.fromhex(event.pubkey), event.kind)
        seq = self._run(
            "INSERT INTO events (id, author, kind, created_at, channel, slot, depth, json) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*identity, event.created_at, filed.channel, filed.slot, filed.depth, event.to_json()),
        ).lastrowid
        if rows := _tag_rows(event, seq):
            self._run_many("INSERT INTO tags VALUES (?, ?, ?, ?)", rows)

    def hide(self, event_id: str) -> None:
        seq = self._seq(event_id)
        self._run("UPDATE events SET hidden = 1, slot = NULL WHERE seq = ?", [seq])
        self._run("DELETE FROM texts WHERE rowid = ?", [seq])

    def discard(self, event_id: str) -> None:
        key = [bytes.fromhex(event_id)]
        seq, event = self._run("SELECT seq, json FROM events WHERE id = ?", key).fetchone()
        self._run("DELETE FROM events WHERE seq = ?", [seq])
        self._run_many(
            "DELETE FROM tags WHERE (name, value, created_at, seq) = (?, ?, ?, ?)",
            _tag_rows(Event.from_json(event), seq),
        )

    def index_text(self, event_id: str, text: str) -> None:
        row = (self._seq(event_id), " ".join(search.words(text)))
        self._run("INSERT OR REPLACE INTO texts (rowid, words) VALUES (?, ?)", row)

    def put_channel(self, state: ChannelState) -> None:
        self._channels[state.info.id] = state
        row = (state.info.id, msgspec.json.encode(state))
        self._run("INSERT OR REPLACE INTO channels VALUES (?, ?)", row)

    def put_owner(self, agent: str, owner: str) -> None:
        self._run("INSERT OR IGNORE INTO owners VALUES (?, ?)", (agent, owner))

    def _seq(self, event_id: str) -> int | None:
        row = self._run("SELECT seq FROM events WHERE id = ?", [bytes.fromhex(event_id)]).fetchone()
        return int(row[0]) if row else None

    def _find(self, condition: str, *parameters: object) -> Filed | None:
        statement = (
            f"SELECT json, channel, slot, depth FROM events WHERE NOT hidden AND {condition}"
        )
        row = self._run(f"{statement} LIMIT 1", parameters).fetchone()
        return Filed(Event.from_json(row[0]), *row[1:]) if row else None


@contextmanager
def _transaction(database: sqlite3.Connection, mode: str) -> Iterator[None]:
    try:
        database.execute(f"BEGIN {mode}")
        try:
            yield
            database.commit()
        finally:
            database.rollback()
    except sqlite3.Error as error:
        raise StoreFailure(str(error)) from error


def _row_limit(query: Query) -> int:
    default = limits.ROWS if query.wanted.search is None else limits.SEARCH_ROWS
    return min(default if query.wanted.limit is None else query.wanted.limit, limits.ROWS)


def _tag_rows(event: Event, seq: int | None) -> set[tuple[str, str, int, int | None]]:
    return {
        (tag[0], tag[1], event.created_at, seq)
        for tag in event.tags
        if len(tag) > 1 and len(tag[0]) == 1 and tag[0] != tags.CHANNEL
    }
