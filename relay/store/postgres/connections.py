"""Reaching the server, and saying why not without saying the password."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from buzz_core.errors import InvalidInput
from buzz_core.text import one_line
from relay.store import StoreFailure
from relay.store.postgres.reading import Connection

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


def address_of(url: str) -> str:
    try:
        if url.startswith(("postgresql://", "postgres://")):
            return make_conninfo("", **_DEFAULTS | conninfo_to_dict(url))
    except psycopg.Error:
        pass  # Its message would quote the URL.
    raise InvalidInput("--database takes a URL such as postgresql://buzz@localhost:5432/buzz.")


class Pool:
    def __init__(self, address: str) -> None:
        self._address = address
        self._idle: list[Connection] = []

    @contextmanager
    def begun(self, begin: str) -> Iterator[Connection]:
        """Yield a connection in a transaction, which is committed if the block ends well."""
        try:
            database = self._take(begin)
            try:
                yield database
                database.commit()
            finally:
                with suppress(psycopg.Error):
                    database.rollback()
                self._idle += [] if database.closed else [database]
        except psycopg.Error as error:
            raise StoreFailure(reason_for(error)) from None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self, begin: str) -> Connection:
        """One that has been idle may have died with the server."""
        while True:
            try:
                database, is_new = self._idle.pop(), False
            except IndexError:
                database, is_new = psycopg.connect(self._address, autocommit=True), True
            try:
                if is_new:
                    database.execute(SESSION, prepare=False)
                database.execute(begin, prepare=False)
                return database
            except psycopg.Error:
                has_died = database.closed
                database.close()
                if is_new or not has_died:
                    raise


def reason_for(error: psycopg.Error) -> str:
    """Only the first line: the rest may quote what a member wrote."""
    return one_line(str(error).partition("\n")[0], 300)
