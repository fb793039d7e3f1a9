"""The outbox: messages that wait to be sent. Each is on disk before it leaves the composer."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from buzz_core.local.stores import open_database, reading, select, transaction, truncate_log
from buzz_core.nostr import Event, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.compose import OutgoingMessage
from buzz_core.protocol.kinds import FORUM_KINDS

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
    tags: tuple[Tag, ...] = ()
    """Besides those that the other fields give."""

    @classmethod
    def of(cls, message: OutgoingMessage, tags: Iterable[Tag] = ()) -> Self:
        return cls(
            message.channel,
            message.thread.root if message.thread else None,
            message.text,
            message.mentions,
            int(time.time()),
            message.files,
            in_forum=message.kind in FORUM_KINDS,
            tags=tuple(tags),
        )

    @property
    def thread(self) -> Thread | None:
        return Thread.under(self.thread_root) if self.thread_root else None

    @property
    def is_late(self) -> bool:
        return time.time() - self.written_at >= LATE_SECONDS

    def as_message(self, author: str) -> Message:
        return Message(
            id=f"outbox-{self.number}",
            channel=self.channel,
            author=author,
            text=self.text,
            order=(self.written_at, 0, ""),
            thread=self.thread,
            mentions=self.mentions,
            broadcast=False,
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
        ).with_tags(*self.tags)


class Outbox:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._database = open_database(path, _MIGRATIONS)

    def close(self) -> None:
        self._database.close()

    def truncate_log(self) -> bool:
        """The write-ahead log keeps the text of messages that were sent long ago."""
        with reading(self._path):
            return truncate_log(self._database)

    def entries(self) -> list[OutboxEntry]:
        return self._select("ORDER BY number")

    def next_to_send(self) -> OutboxEntry | None:
        return next(iter(self._select("WHERE refusal IS NULL ORDER BY number LIMIT 1")), None)

    def add(self, entry: OutboxEntry) -> int:
        """Store an entry under a new number, and return that."""
        statement = "INSERT INTO letters (json, refusal) VALUES (?, ?)"
        return self._write(statement, msgspec.json.encode(entry), entry.refusal)

    def set_event(self, entry: OutboxEntry, event: Event) -> Event | None:
        """Give an entry its event, unless another window has just done so.

        Return the event that it now has, or `None` if it has left the outbox.
        """
        previous = entry.event.to_json() if entry.event else None
        statement = "UPDATE letters SET event = ? WHERE number = ? AND event IS ?"
        self._write(statement, event.to_json(), entry.number, previous)
        stored = self._select("WHERE number = ?", entry.number)
        return stored[0].event if stored else None

    def refuse(self, entry: OutboxEntry, why: str) -> None:
        self._write("UPDATE letters SET refusal = ? WHERE number = ?", why, entry.number)

    def remove(self, entry: OutboxEntry) -> None:
        self._write("DELETE FROM letters WHERE number = ?", entry.number)

    def remove_if_unsent(self, entry: OutboxEntry) -> bool:
        """Remove an entry, unless this window or another may have delivered it."""
        statement = (
            "DELETE FROM letters WHERE number = ? AND (event IS NULL OR refusal IS NOT NULL)"
        )
        with transaction(self._database, self._path) as database:
            return database.execute(statement, [entry.number]).rowcount == 1

    def _select(self, which: str, *values: object) -> list[OutboxEntry]:
        with reading(self._path):
            shape = list[tuple[int, bytes, bytes | None, str | None]]
            rows = select(self._database, shape, f"SELECT * FROM letters {which}", values)
            return [
                replace(
                    msgspec.json.decode(json, type=OutboxEntry),
                    number=number,
                    event=None if event is None else Event.from_json(event),
                    refusal=refusal,
                )
                for number, json, event, refusal in rows
            ]

    def _write(self, statement: str, *values: object) -> int:
        with transaction(self._database, self._path) as database:
            return database.execute(statement, values).lastrowid or 0
