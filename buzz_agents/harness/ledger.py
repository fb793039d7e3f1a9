"""What a harness must not forget: its queue, what it has handled, its sessions and its spend."""

import time
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import msgspec

from buzz_agents.harness.processes import Family
from buzz_agents.harness.request import Request
from buzz_core.client.progress import CATCH_UP_SECONDS
from buzz_core.local.stores import open_database, transaction
from buzz_core.protocol.tags import Order
from buzz_core.protocol.usage import Spend

_THREAD_SECONDS = 90 * 86400
_MIGRATIONS = (
    """
    CREATE TABLE events (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL, request BLOB);
    CREATE INDEX open_requests ON events (created_at) WHERE request IS NOT NULL;
    CREATE TABLE marks (id TEXT PRIMARY KEY, channel TEXT NOT NULL);
    CREATE TABLE threads (root TEXT PRIMARY KEY, seconds INTEGER, milliseconds INTEGER);
    CREATE TABLE channels (id TEXT PRIMARY KEY, json BLOB NOT NULL);
    CREATE TABLE spend (day TEXT PRIMARY KEY, turns INTEGER, tokens INTEGER, cost REAL);
    CREATE TABLE families (pid INTEGER PRIMARY KEY, json BLOB NOT NULL);
    CREATE TABLE origin (first_started INTEGER NOT NULL);
    INSERT INTO origin VALUES (strftime('%s') - 5)
    """,
)


class ChannelNotes(msgspec.Struct, frozen=True):
    joined_at: int
    """When the harness first found itself in it. Earlier talk was not for the agent to overhear."""
    swept_at: int = 0
    session: str | None = None
    """The session that holds what was said there."""
    agent_turns: int = 0
    last_turn_at: Order = (0, 0, "")


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = open_database(path, _MIGRATIONS)
        self._first_started: int = self._database.execute("SELECT * FROM origin").fetchone()[0]

    def close(self) -> None:
        self._database.close()

    @property
    def horizon(self) -> int:
        """How far back a mention is still owed an answer."""
        return max(self._first_started, int(time.time()) - CATCH_UP_SECONDS)

    def __contains__(self, event_id: str) -> bool:
        found = self._database.execute("SELECT 1 FROM events WHERE id = ?", [event_id])
        return found.fetchone() is not None

    def open_requests(self) -> list[Request]:
        rows = self._database.execute("SELECT request FROM events WHERE request IS NOT NULL")
        return [msgspec.json.decode(request, type=Request) for (request,) in rows]

    def keep(self, requests: Iterable[Request]) -> None:
        """An open request may come to carry a reaction, which must be taken back in the end."""
        with transaction(self._database, self._path) as database:
            for each in requests:
                row = (each.id, each.event.created_at, msgspec.json.encode(each))
                database.execute("INSERT OR REPLACE INTO events VALUES (?, ?, ?)", row)
                database.execute(
                    "INSERT OR IGNORE INTO marks VALUES (?, ?)", (each.id, each.channel)
                )

    def settle(self, ids: Iterable[str]) -> None:
        rows = [(id_, int(time.time())) for id_ in ids]
        with transaction(self._database, self._path) as database:
            database.executemany("INSERT OR REPLACE INTO events VALUES (?, ?, NULL)", rows)

    def marked(self) -> dict[str, str]:
        """Return the channel of each event that may carry the harness's reaction."""
        return dict(self._database.execute("SELECT * FROM marks"))

    def unmarked(self, event_id: str) -> None:
        self._write("DELETE FROM marks WHERE id = ?", event_id)

    def in_thread_since(self, root: str) -> Order | None:
        row = self._database.execute("SELECT * FROM threads WHERE root = ?", [root]).fetchone()
        return (row[1], row[2], "") if row else None

    def enter_thread(self, root: str, order: Order) -> None:
        if self.in_thread_since(root) is None:
            self._write("INSERT INTO threads VALUES (?, ?, ?)", root, *order[:2])

    def leave_thread(self, root: str) -> None:
        self._write("DELETE FROM threads WHERE root = ?", root)

    def notes(self, channel: str) -> ChannelNotes:
        row = self._database.execute("SELECT json FROM channels WHERE id = ?", [channel]).fetchone()
        if row:
            return msgspec.json.decode(row[0], type=ChannelNotes)
        notes = ChannelNotes(int(time.time()) - 5)
        self._write("INSERT INTO channels VALUES (?, ?)", channel, msgspec.json.encode(notes))
        return notes

    def note(self, channel: str, **changes: object) -> None:
        before = self.notes(channel)
        if (notes := msgspec.structs.replace(before, **changes)) != before:
            self._write(
                "UPDATE channels SET json = ? WHERE id = ?", msgspec.json.encode(notes), channel
            )

    def channels(self) -> list[str]:
        return [id_ for (id_,) in self._database.execute("SELECT id FROM channels")]

    def forget_channel(self, channel: str) -> None:
        self._write("DELETE FROM channels WHERE id = ?", channel)

    def spent_on(self, day: date) -> Spend:
        row = self._database.execute("SELECT * FROM spend WHERE day = ?", [str(day)]).fetchone()
        return Spend(*row[1:]) if row else Spend()

    def spend(self, day: date, amount: Spend) -> None:
        total = msgspec.structs.astuple(self.spent_on(day) + amount)
        self._write("INSERT OR REPLACE INTO spend VALUES (?, ?, ?, ?)", str(day), *total)

    def families(self) -> list[Family]:
        rows = self._database.execute("SELECT json FROM families")
        return [msgspec.json.decode(family, type=Family) for (family,) in rows]

    def keep_family(self, family: Family) -> None:
        self._write(
            "INSERT OR REPLACE INTO families VALUES (?, ?)", family.pid, msgspec.json.encode(family)
        )

    def forget_family(self, family: Family) -> None:
        self._write("DELETE FROM families WHERE pid = ?", family.pid)

    def prune(self) -> None:
        now = int(time.time())
        self._write(
            "DELETE FROM events WHERE request IS NULL AND created_at < ?",
            now - 2 * CATCH_UP_SECONDS,
        )
        self._write("DELETE FROM threads WHERE seconds < ?", now - _THREAD_SECONDS)

    def _write(self, statement: str, *values: object) -> None:
        with transaction(self._database, self._path) as database:
            database.execute(statement, values)
