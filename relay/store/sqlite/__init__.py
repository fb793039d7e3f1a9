"""The default store: one SQLite file in WAL mode."""

import math
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from buzz_core.local.stores import open_database, truncate_log
from relay.store import Snapshot, StoreFailure, Transaction
from relay.store.snapshot import DecodedLists
from relay.store.sqlite.reading import SqliteReader
from relay.store.sqlite.schema import MIGRATIONS
from relay.store.sqlite.writing import SqliteWriter

_STEPS_BETWEEN_CLOCK_CHECKS = 20_000


class SqliteStore:
    feed = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = open_database(path, MIGRATIONS)
        self._writing.execute("PRAGMA cache_size = -16000")
        self._writing.execute("PRAGMA wal_autocheckpoint = 4000")
        self._writing.execute("PRAGMA temp_store = MEMORY")
        self._decoded = DecodedLists()
        self._idle: list[sqlite3.Connection] = []

    @contextmanager
    def transaction(self, expected: Collection[str] = ()) -> Iterator[Transaction]:
        with _transaction(self._writing, "IMMEDIATE"):
            writer = SqliteWriter(self._writing, expected)
            reader = SqliteReader(self._writing, writer.flush_events)
            decoded, self._decoded = self._decoded, DecodedLists()  # A rollback forgets it.
            transaction = Transaction(reader, writer, decoded)
            yield transaction
            transaction.flush()
        self._decoded = transaction.decoded

    @contextmanager
    def snapshot(self, seconds: float = math.inf) -> Iterator[Snapshot]:
        with self._reading(seconds) as database, _transaction(database, "DEFERRED"):
            yield Snapshot(SqliteReader(database))

    def copy_to(self, path: Path) -> None:
        with _failures(), closing(open_database(path, ())) as copy:
            self._writing.backup(copy)

    def truncate_log(self) -> bool:
        with _failures(), self._reading(math.inf) as database:
            return truncate_log(database)

    def compact(self) -> None:
        # Not on the writer's connection, which would build the copy in memory.
        with _failures(), closing(open_database(self._path, MIGRATIONS)) as database:
            database.execute("VACUUM")
            truncate_log(database)

    def close(self) -> None:
        for database in (*self._idle, self._writing):
            database.close()

    @contextmanager
    def _reading(self, seconds: float) -> Iterator[sqlite3.Connection]:
        try:
            database = self._idle.pop()
        except IndexError:
            database = open_database(self._path, MIGRATIONS)
        deadline = time.monotonic() + seconds
        database.set_progress_handler(
            lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CLOCK_CHECKS
        )
        try:
            yield database
        finally:
            self._idle.append(database)


@contextmanager
def _transaction(database: sqlite3.Connection, mode: str) -> Iterator[None]:
    with _failures():
        database.execute(f"BEGIN {mode}")
        try:
            yield
            database.commit()
        finally:
            database.rollback()


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreFailure(str(error)) from error
