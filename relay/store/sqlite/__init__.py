"""The default store: one SQLite file in WAL mode."""

import math
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from buzz_core.local.stores import open_database, truncate_log
from relay.store import StoreFailure
from relay.store.sqlite.reading import SqliteSnapshot
from relay.store.sqlite.schema import MIGRATIONS
from relay.store.sqlite.writing import SqliteTransaction

_STEPS_BETWEEN_CLOCK_CHECKS = 20_000


class SqliteStore:
    feed = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = open_database(path, MIGRATIONS)
        self._writing.execute("PRAGMA cache_size = -16000")
        self._writing.execute("PRAGMA wal_autocheckpoint = 4000")
        self._writing.execute("PRAGMA temp_store = MEMORY")
        self._idle: list[sqlite3.Connection] = []

    @contextmanager
    def transaction(self, expected: Collection[str] = ()) -> Iterator[SqliteTransaction]:
        with _transaction(self._writing, "IMMEDIATE"):
            transaction = SqliteTransaction(self._writing, expected)
            yield transaction
            transaction.flush()

    @contextmanager
    def snapshot(self, seconds: float = math.inf) -> Iterator[SqliteSnapshot]:
        database = self._take_idle()
        deadline = time.monotonic() + seconds
        database.set_progress_handler(
            lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CLOCK_CHECKS
        )
        try:
            with _transaction(database, "DEFERRED"):
                yield SqliteSnapshot(database)
        finally:
            self._idle.append(database)

    def copy_to(self, path: Path) -> None:
        try:
            with closing(open_database(path, ())) as copy:
                self._writing.backup(copy)
        except sqlite3.Error as error:
            raise StoreFailure(str(error)) from error

    def truncate_log(self) -> bool:
        database = self._take_idle()
        database.set_progress_handler(None, 0)
        try:
            return truncate_log(database)
        except sqlite3.Error as error:
            raise StoreFailure(str(error)) from error
        finally:
            self._idle.append(database)

    def compact(self) -> None:
        try:
            # Not on the writer's connection, which would build the copy in memory.
            with closing(open_database(self._path, MIGRATIONS)) as database:
                database.execute("VACUUM")
                truncate_log(database)
        except sqlite3.Error as error:
            raise StoreFailure(str(error)) from error

    def close(self) -> None:
        for database in (*self._idle, self._writing):
            database.close()

    def _take_idle(self) -> sqlite3.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return open_database(self._path, MIGRATIONS)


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
