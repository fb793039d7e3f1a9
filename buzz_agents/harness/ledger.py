"""The ids of the mentions that are dealt with. The relay holds the rest until they are."""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from buzz_core.errors import StorageError
from buzz_core.local.stores import open_database
from buzz_core.protocol.messages import Message

CATCH_UP_SECONDS = 24 * 3600

_MIGRATIONS = (
    """
    CREATE TABLE handled (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE origin (first_started INTEGER NOT NULL);
    INSERT INTO origin VALUES (strftime('%s') - 5)
    """,
)


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = open_database(path, _MIGRATIONS)
        self._first_started: int = self._database.execute("SELECT * FROM origin").fetchone()[0]

    @property
    def horizon(self) -> int:
        """How far back a mention is still owed an answer."""
        return max(self._first_started, int(time.time()) - CATCH_UP_SECONDS)

    def __contains__(self, message: Message) -> bool:
        found = self._database.execute("SELECT 1 FROM handled WHERE id = ?", [message.id])
        return found.fetchone() is not None

    def record(self, messages: Iterable[Message]) -> None:
        rows = [(message.id, message.created_at) for message in messages]
        try:
            self._database.executemany("INSERT OR IGNORE INTO handled VALUES (?, ?)", rows)
            long_ago = int(time.time()) - 2 * CATCH_UP_SECONDS
            self._database.execute("DELETE FROM handled WHERE created_at < ?", [long_ago])
        except sqlite3.Error as error:
            raise StorageError(f"Cannot write {self._path}: {error}. Free some space.") from None

    def close(self) -> None:
        self._database.close()
