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
        with _OpenTransaction(self._writing, "BEGIN IMMEDIATE"):
            writer = SqliteWriter(self._writing, expected)
            reader = SqliteReader(self._writing, writer.flush_events)
            decoded, self._decoded = self._decoded, DecodedLists()  # A rollback forgets it.
            transaction = Transaction(reader, writer, decoded)
            yield transaction
            transaction.flush()
        self._decoded = transaction.decoded

    @contextmanager
    def snapshot(self, seconds: float = math.inf) -> Iterator[Snapshot]:
        database = self._reader(seconds)
        try:
            with _OpenTransaction(database, "BEGIN"):
                yield Snapshot(SqliteReader(database))
        finally:
            self._idle.append(database)

    def copy_to(self, path: Path) -> None:
        with _failures(), closing(open_database(path, ())) as copy:
            self._writing.backup(copy)

    def truncate_log(self) -> bool:
        database = self._reader(math.inf)
        try:
            with _failures():
                return truncate_log(database)
        finally:
            self._idle.append(database)

    def compact(self) -> None:
        # Not on the writer's connection, which would build the copy in memory.
        with _failures(), closing(open_database(self._path, MIGRATIONS)) as database:
            database.execute("VACUUM")
            truncate_log(database)

    def begin_stopping(self) -> None:
        """There is no server to wait for."""

    def close(self) -> None:
        for database in (*self._idle, self._writing):
            database.close()

    def _reader(self, seconds: float) -> sqlite3.Connection:
        try:
            database = self._idle.pop()
        except IndexError:
            database = open_database(self._path, MIGRATIONS)
        deadline = time.monotonic() + seconds
        database.set_progress_handler(
            lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CLOCK_CHECKS
        )
        return database


class _OpenTransaction:
    """A transaction. It is a class because nested generators cost a tenth of a page's time."""

    def __init__(self, database: sqlite3.Connection, begin: str) -> None:
        self._database = database
        self._begin = begin

    def __enter__(self) -> None:
        try:
            self._database.execute(self._begin)
        except sqlite3.Error as error:
            raise StoreFailure(str(error)) from error

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        try:
            try:
                if failure is None:
                    self._database.commit()
            finally:
                self._database.rollback()
        except sqlite3.Error as error:
            failure = error
        if isinstance(failure, sqlite3.Error):
            raise StoreFailure(str(failure)) from failure


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreFailure(str(error)) from error
