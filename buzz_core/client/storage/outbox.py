"""Messages on their way out. Each is on disk before it leaves the composer."""

import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from buzz_core.local.stores import open_database, reading, transaction, truncate_log
from buzz_core.nostr import Event, Template
from buzz_core.protocol import messages
from buzz_core.protocol.media import File
from buzz_core.protocol.messages import Message, Thread

LATE_SECONDS = 2

_MIGRATIONS = (
    """
    CREATE TABLE letters (
        number INTEGER PRIMARY KEY AUTOINCREMENT, json BLOB NOT NULL, event BLOB, refusal TEXT
    )
    """,
)


class OutboxEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    channel: str
    thread_root: str | None
    text: str
    mentions: tuple[str, ...]
    written_at: int
    files: tuple[File, ...] = ()
    in_forum: bool = False
    number: int = 0
    event: Event | None = None
    """Set before the first try, so that every later try, from any window, is the same event."""
    refusal: str | None = None

    @property
    def thread(self) -> Thread | None:
        return Thread.under(self.thread_root) if self.thread_root else None

    @property
    def is_late(self) -> bool:
        return time.time() - self.written_at >= LATE_SECONDS

    def as_message(self, author: str) -> Message:
        return Message(
            id=f"letter-{self.number}",
            channel=self.channel,
            author=author,
            text=self.text,
            order=(self.written_at, 0, ""),
            thread=self.thread,
            mentions=self.mentions,
            broadcast=False,
            is_diff=False,
            is_notice=False,
            files=self.files,
        )

    def template(self) -> Template:
        return messages.post(
            self.channel,
            self.text,
            thread=self.thread,
            mentions=self.mentions,
            kind=messages.kind_for(self.thread, in_forum=self.in_forum),
            files=self.files,
        )


class Outbox:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._database = open_database(path, _MIGRATIONS)

    def close(self) -> None:
        self._database.close()

    def truncate_log(self) -> bool:
        """The log keeps the text of messages that were sent long ago."""
        with reading(self._path):
            return truncate_log(self._database)

    def outbox_entries(self) -> list[OutboxEntry]:
        return self._select("ORDER BY number")

    def next_to_send(self) -> OutboxEntry | None:
        return next(iter(self._select("WHERE refusal IS NULL ORDER BY number LIMIT 1")), None)

    def add(self, outbox_entry: OutboxEntry) -> int:
        """Store a letter under a new number, and return that."""
        statement = "INSERT INTO letters (json, refusal) VALUES (?, ?)"
        return self._write(statement, msgspec.json.encode(outbox_entry), outbox_entry.refusal)

    def seal(self, outbox_entry: OutboxEntry, event: Event) -> None:
        """Give a letter its event, unless another window has just done so."""
        previous = outbox_entry.event.to_json() if outbox_entry.event else None
        statement = "UPDATE letters SET event = ? WHERE number = ? AND event IS ?"
        self._write(statement, event.to_json(), outbox_entry.number, previous)

    def refuse(self, outbox_entry: OutboxEntry, why: str) -> None:
        self._write("UPDATE letters SET refusal = ? WHERE number = ?", why, outbox_entry.number)

    def remove(self, outbox_entry: OutboxEntry) -> None:
        self._write("DELETE FROM letters WHERE number = ?", outbox_entry.number)

    def take_back(self, outbox_entry: OutboxEntry) -> bool:
        """Remove a letter, unless this window or another may have delivered it."""
        statement = (
            "DELETE FROM letters WHERE number = ? AND (event IS NULL OR refusal IS NOT NULL)"
        )
        with transaction(self._database, self._path) as database:
            return database.execute(statement, [outbox_entry.number]).rowcount == 1

    def _select(self, which: str) -> list[OutboxEntry]:
        with reading(self._path):
            rows = self._database.execute(f"SELECT * FROM letters {which}")
            return [
                replace(
                    msgspec.json.decode(json, type=OutboxEntry),
                    number=number,
                    event=event and Event.from_json(event),
                    refusal=refusal,
                )
                for number, json, event, refusal in rows
            ]

    def _write(self, statement: str, *values: object) -> int:
        with transaction(self._database, self._path) as database:
            return database.execute(statement, values).lastrowid or 0
