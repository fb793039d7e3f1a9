"""The connection pool, its timeouts and the writers' lock. No error shows the password."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line
from relay import limits
from relay.store import StoreFailure
from relay.store.postgres.schema import WRITER_LOCK

log = logging.getLogger(__name__)

T = TypeVar("T")

# A server that has vanished is noticed within about ten seconds.
_DEFAULTS = {
    "application_name": "buzz-relay",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# The server notices as soon, and takes its locks from a process that has hung or vanished.
SESSION = """
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET jit = off
"""
_UNAVAILABLE_SECONDS = 1


def address_of(url: str) -> str:
    with suppress(psycopg.Error, UnicodeError):  # Its message would quote the URL.
        if url.startswith(("postgresql://", "postgres://")):
            parts = conninfo_to_dict(url)
            # A bare @ or / leaves some of the password in these, which errors name.
            if not any("@" in str(parts.get(name)) for name in ("host", "port", "dbname")):
                return make_conninfo("", **_DEFAULTS | parts)
    raise InvalidInput(
        "--database takes a URL such as postgresql://buzz@localhost:5432/buzz. "
        "In a password, write @ as %40, / as %2F and % as %25."
    )


class ServerTimeout(psycopg.OperationalError):
    pass


class TimedConnection(psycopg.Connection[tuple[Any, ...]]):
    """Gives up on a server that hangs. Its kernel still answers, so TCP would not notice."""

    pool: "ConnectionPool"
    has_no_timeout = False
    """Set for a statement that may rightly take long."""
    deadline = math.inf
    """After this, `run` starts no statement."""

    def run(
        self, statement: str, parameters: Sequence[object] = (), *, replan: bool = False
    ) -> list[Any]:
        if time.monotonic() > self.deadline:
            raise StoreFailure("the query took too long")
        marked, prepare = statement.replace("?", "%s"), False if replan else None
        cursor = self.execute(marked, parameters, prepare=prepare, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        if not self.has_no_timeout:
            gen = _timed(gen, self, self.pool.longest_silence)
        return super().wait(gen, *arguments, **options)


class AsyncTimedConnection(psycopg.AsyncConnection[tuple[Any, ...]]):
    async def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        timed = _timed(gen, self, lambda: limits.DATABASE_SECONDS)
        try:
            return await super().wait(timed, *arguments, **options)
        except psycopg.Error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            raise

    async def cancel_safe(self, *, timeout: float = 0) -> None:
        """When its task is cancelled, close it. The driver would wait for the server to agree."""
        await self.close()


def _timed(
    steps: PQGen[T], database: psycopg.BaseConnection[Any], seconds: Callable[[], float]
) -> PQGen[T]:
    """The driver resumes it several times a second, saying whether the socket is ready."""
    last_sign = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                last_sign = time.monotonic()
            elif time.monotonic() - last_sign > seconds():
                database.pgconn.finish()
                raise ServerTimeout(f"no answer for {seconds()} seconds")
            wanted = steps.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


class ConnectionPool:
    def __init__(self, address: str) -> None:
        self._address = address
        self._idle: list[TimedConnection] = []
        self._unavailable_until = 0.0
        self.is_stopping = False

    def longest_silence(self) -> float:
        """The seconds after which a server counts as hung."""
        return (
            limits.DATABASE_SECONDS_WHEN_STOPPING if self.is_stopping else limits.DATABASE_SECONDS
        )

    @contextmanager
    def connection(self, begin: Callable[[TimedConnection], object]) -> Iterator[TimedConnection]:
        """Yield a connection after `begin`. Its transaction is committed if the block ends well."""
        if time.monotonic() < self._unavailable_until:
            raise StoreFailure("it does not answer")
        try:
            database = self._take(begin)
            try:
                yield database
                database.commit()
            finally:
                database.has_no_timeout, database.deadline = False, math.inf
                with suppress(psycopg.Error):
                    database.rollback()
                if not database.closed:
                    self._idle.append(database)
        except psycopg.Error as error:
            if isinstance(error, ServerTimeout | psycopg.errors.ConnectionTimeout):
                # Fail fast for a moment, or each queued caller would wait as long in turn.
                pause = math.inf if self.is_stopping else _UNAVAILABLE_SECONDS
                self._unavailable_until = time.monotonic() + pause
                self.close()
            raise StoreFailure(reason_for(error)) from None

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take(self, begin: Callable[[TimedConnection], object]) -> TimedConnection:
        """Take an idle connection, or a new one: an idle one may have died with the server."""
        while True:
            try:
                database, is_new = self._idle.pop(), False
            except IndexError:
                database, is_new = TimedConnection.connect(self._address, autocommit=True), True
                database.pool = self
            try:
                if is_new:
                    database.execute(SESSION, prepare=False)
                begin(database)
                return database
            except psycopg.Error as error:
                has_died = database.closed and not isinstance(error, ServerTimeout)
                database.close()
                if is_new or not has_died:
                    raise


def executing(statements: str) -> Callable[[TimedConnection], object]:
    return lambda database: database.execute(statements, prepare=False)


def reason_for(error: psycopg.Error) -> str:
    """Only the first line: the rest may quote what a member wrote."""
    return one_line(str(error).partition("\n")[0], 300)


# None of the server's own timeouts ends a client that hangs in the middle of a COPY.
_END_HUNG_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
        AND (classid, objid) = {divmod(WRITER_LOCK, 2**32)}
        AND wait_event_type = 'Client' AND state_change < now() - %s * interval '1s'
"""


def begin_writing(database: TimedConnection) -> None:
    """Begin a transaction under the one lock that the writers of all processes share."""
    # Each statement after the lock must see what its last holder committed.
    begin = f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL lock_timeout = {limits.HUNG_SECONDS * 1000};
        SELECT pg_advisory_xact_lock({WRITER_LOCK})
    """
    for _ in range(2):
        try:
            database.execute(begin, prepare=False)
            return
        except psycopg.errors.LockNotAvailable:
            database.rollback()
            if database.execute(_END_HUNG_WRITER, [limits.HUNG_SECONDS / 2]).rowcount:
                log.warning("Cut off a process that hung while it held the writers' lock")
    raise psycopg.OperationalError("another process, such as an import, keeps the writers' lock")
