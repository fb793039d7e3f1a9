"""Verified events on disk, so that the app opens at once, and without its relay."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from buzz_core.local.stores import open_database, transaction
from buzz_core.nostr import Event
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol.kinds import CHANNEL_STATE_KINDS, Kind
from buzz_core.protocol.tags import Order

_MIGRATIONS = (
    """
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE records (
        kind INTEGER, author TEXT, slot TEXT, created_at INTEGER NOT NULL, json BLOB NOT NULL,
        PRIMARY KEY (kind, author, slot)
    );
    CREATE TABLE events (
        channel TEXT NOT NULL, created_at INTEGER NOT NULL, id TEXT NOT NULL, json BLOB NOT NULL
    );
    CREATE UNIQUE INDEX by_time ON events (channel, created_at, id);
    CREATE TABLE spans (
        channel TEXT PRIMARY KEY, oldest_at INTEGER, oldest_id TEXT, complete INTEGER,
        newest_at INTEGER
    );
    CREATE TABLE read_marks (channel TEXT PRIMARY KEY, seconds INTEGER, milliseconds INTEGER)
    """,
)

END_OF_TIME = 2**53


class Span(NamedTuple):
    """The stretch of a channel's history that is here with no gap."""

    oldest_at: int
    oldest_id: str
    complete: bool
    """Whether it reaches back to the channel's start."""
    newest_at: int

    @property
    def first_whole_second(self) -> int:
        return 0 if self.complete else self.oldest_at + 1


class Cache:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._database = open_database(path, _MIGRATIONS)
        self._database.execute("PRAGMA synchronous = NORMAL")  # The relay has whatever is lost.
        self.install = self._setting("install", secrets.token_hex(16))

    def close(self) -> None:
        self._database.close()

    def belongs_to(self, relay_key: str) -> bool:
        """Say whether this is the relay that was cached. If not, start afresh for the new one."""
        if self._setting("relay", relay_key) == relay_key:
            return True
        with transaction(self._database, self._path) as database:
            for table in ("records", "events", "spans", "read_marks"):
                database.execute(f"DELETE FROM {table}")
            database.execute("UPDATE settings SET value = ? WHERE name = 'relay'", [relay_key])
        return False

    def records(self) -> list[Event]:
        rows = self._database.execute("SELECT json FROM records WHERE kind != ?", [Kind.CANVAS])
        return [Event.from_json(event) for (event,) in rows]

    def canvas(self, channel: str) -> list[Event]:
        statement = "SELECT json FROM records WHERE (kind, author, slot) = (?, '', ?)"
        rows = self._database.execute(statement, (Kind.CANVAS, channel))
        return [Event.from_json(event) for (event,) in rows]

    def keep_records(self, records: Iterable[Event]) -> None:
        self._keep((each, each.pubkey, replacement_slot(each) or "") for each in records)

    def keep_canvas(self, channel: str, revision: Event) -> None:
        self._keep([(revision, "", channel)])

    def span(self, channel: str) -> Span | None:
        row = self._database.execute("SELECT * FROM spans WHERE channel = ?", [channel]).fetchone()
        return Span(*row[1:]) if row else None

    def page(self, channel: str, since: int, until: int, about: int) -> list[Event]:
        """Return about this many of the newest events between two times, in whole seconds.

        Within a second events are stored by id, so a cut there would leave holes in a burst.
        """
        within = (
            "FROM events WHERE channel = ? AND created_at BETWEEN ? AND ? ORDER BY created_at DESC"
        )
        statement = f"SELECT created_at {within} LIMIT 1 OFFSET ?"
        (edge,) = self._database.execute(statement, (channel, since, until, about)).fetchone() or (
            since,
        )
        rows = self._database.execute(f"SELECT json {within}", (channel, edge, until))
        return [Event.from_json(event) for (event,) in rows]

    def keep_events(self, channel: str, events: Iterable[Event], span: Span | None) -> None:
        """Store events and, with them, the span that they complete."""
        rows = [(channel, event.created_at, event.id, event.to_json()) for event in events]
        with transaction(self._database, self._path) as database:
            database.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", rows)
            if span:
                database.execute(
                    "INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?)", (channel, *span)
                )

    def forget(self, channel: str) -> None:
        kinds = ",".join(str(int(kind)) for kind in (*CHANNEL_STATE_KINDS, Kind.CANVAS))
        with transaction(self._database, self._path) as database:
            database.execute(f"DELETE FROM records WHERE kind IN ({kinds}) AND slot = ?", [channel])
            for table in ("events", "spans"):
                database.execute(f"DELETE FROM {table} WHERE channel = ?", [channel])

    def read_marks(self) -> dict[str, Order]:
        rows = self._database.execute("SELECT * FROM read_marks")
        return {channel: (seconds, milliseconds, "") for channel, seconds, milliseconds in rows}

    def keep_read_mark(self, channel: str, mark: Order) -> None:
        with transaction(self._database, self._path) as database:
            database.execute(
                "INSERT INTO read_marks VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
                "SET seconds = excluded.seconds, milliseconds = excluded.milliseconds "
                "WHERE (excluded.seconds, excluded.milliseconds) > (seconds, milliseconds)",
                (channel, *mark[:2]),
            )

    def _keep(self, records: Iterable[tuple[Event, str, str]]) -> None:
        rows = [(e.kind, author, slot, e.created_at, e.to_json()) for e, author, slot in records]
        with transaction(self._database, self._path) as database:
            database.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET created_at = excluded.created_at, json = excluded.json "
                "WHERE excluded.created_at >= created_at",
                rows,
            )

    def _setting(self, name: str, default: str) -> str:
        select = "SELECT value FROM settings WHERE name = ?"
        if self._database.execute(select, [name]).fetchone() is None:
            with transaction(self._database, self._path) as database:
                database.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, default))
        return str(self._database.execute(select, [name]).fetchone()[0])
