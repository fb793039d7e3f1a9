"""A store on PostgreSQL, which several relay processes can share."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from buzz_core.errors import StorageError
from relay.store import Snapshot, Transaction
from relay.store.postgres.connections import (
    ConnectionPool,
    TimedConnection,
    address_of,
    begin_writing,
    executing,
)
from relay.store.postgres.feed import PostgresFeed
from relay.store.postgres.reading import PostgresReader
from relay.store.postgres.schema import MIGRATIONS
from relay.store.postgres.writing import PostgresWriter
from relay.store.snapshot import DecodedLists

_OLDEST_SERVER = 14


class PostgresStore:
    def __init__(self, url: str) -> None:
        address = address_of(url)
        self._pool = ConnectionPool(address)
        self._decoded = DecodedLists()
        self.feed = PostgresFeed(address, self._pool)

    def prepare(self, relay_key: str | None) -> str | None:
        """Bring the tables up to date. Return the relay that they belong to: the first named."""
        with self._pool.connection(begin_writing) as database:
            _check_server(database)
            database.execute("CREATE TABLE IF NOT EXISTS buzz (format integer, relay text)")
            found, owner = database.execute("SELECT * FROM buzz").fetchone() or (0, None)
            if found > len(MIGRATIONS):
                raise StorageError(
                    f"The database was written by a newer buzz-tui (format {found}; this one reads "
                    f"up to {len(MIGRATIONS)}). Upgrade buzz-tui. It was left untouched."
                )
            database.has_no_timeout = found < len(MIGRATIONS)
            for script in MIGRATIONS[found:]:
                database.execute(script)
            state = (len(MIGRATIONS), owner or relay_key)
            if state != (found, owner):
                database.execute("DELETE FROM buzz")
                database.execute("INSERT INTO buzz VALUES (%s, %s)", state)
            return state[1]

    @contextmanager
    def transaction(self, expected: Collection[str] = ()) -> Iterator[Transaction]:
        with self._pool.connection(begin_writing) as database:
            writer = PostgresWriter(database, expected)
            decoded, self._decoded = self._decoded, DecodedLists()  # A rollback forgets it.
            transaction = Transaction(PostgresReader(writer.run), writer, decoded)
            yield transaction
            transaction.flush()
            writer.analyze_if_grown()
        self._decoded = transaction.decoded

    @contextmanager
    def snapshot(self, seconds: float = math.inf) -> Iterator[Snapshot]:
        timeout = 0 if math.isinf(seconds) else math.ceil(seconds * 1000)
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        begin += f"; SET LOCAL statement_timeout = {timeout}"
        with self._pool.connection(executing(begin)) as database:
            database.has_no_timeout = not timeout
            database.deadline = time.monotonic() + seconds
            yield Snapshot(PostgresReader(database.run))

    def truncate_log(self) -> bool:
        """Old rows and the log are the server's to remove."""
        return True

    def compact(self) -> None:
        """Autovacuum does it."""

    def begin_stopping(self) -> None:
        self._pool.is_stopping = True

    def close(self) -> None:
        self._pool.close()


def _check_server(database: TimedConnection) -> None:
    if database.info.server_version < _OLDEST_SERVER * 10_000:
        raise StorageError(f"The relay needs PostgreSQL {_OLDEST_SERVER} or later. Upgrade it.")
    if database.info.parameter_status("server_encoding") != "UTF8":
        raise StorageError("The database is not UTF-8. Make one with `createdb --encoding=UTF8`.")
