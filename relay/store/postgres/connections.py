"""Reaching the server, and saying why not without saying the password."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line
from relay.store import StoreFailure
from relay.store.postgres.timeouts import ServerTimeout, TimedConnection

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


_REST_SECONDS = 1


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


class Pool:
    def __init__(self, address: str) -> None:
        self._address = address
        self._idle: list[TimedConnection] = []
        self._rests_until = 0.0

    @contextmanager
    def begun(self, begin: Callable[[TimedConnection], object]) -> Iterator[TimedConnection]:
        """Yield a connection after `begin`. Its transaction is committed if the block ends well."""
        if time.monotonic() < self._rests_until:
            raise StoreFailure("it does not answer")
        try:
            database = self._take(begin)
            try:
                yield database
                database.commit()
            finally:
                database.is_patient = False
                with suppress(psycopg.Error):
                    database.rollback()
                self._idle += [] if database.closed else [database]
        except psycopg.Error as error:
            if isinstance(error, ServerTimeout | psycopg.errors.ConnectionTimeout):
                # Or all who have queued up behind would wait as long, one after another.
                self._rests_until = time.monotonic() + _REST_SECONDS
                self.close()
            raise StoreFailure(reason_for(error)) from None

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take(self, begin: Callable[[TimedConnection], object]) -> TimedConnection:
        """One that has been idle may have died with the server."""
        while True:
            try:
                database, is_new = self._idle.pop(), False
            except IndexError:
                database, is_new = TimedConnection.connect(self._address, autocommit=True), True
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


def sending(statements: str) -> Callable[[TimedConnection], object]:
    return lambda database: database.execute(statements, prepare=False)


def reason_for(error: psycopg.Error) -> str:
    """Only the first line: the rest may quote what a member wrote."""
    return one_line(str(error).partition("\n")[0], 300)
