"""The feed by which processes on one database share their writes.

Each commit adds a numbered row under the writers' lock, so the numbers have no holes and a process
can tell exactly what it has missed. NOTIFY only says when to look.
"""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress

import psycopg

from relay import limits
from relay.store import Transaction
from relay.store.postgres.connections import (
    SESSION,
    AsyncTimedConnection,
    ConnectionPool,
    executing,
    reason_for,
)
from relay.store.postgres.schema import LEADER_LOCK
from relay.store.postgres.writing import PostgresWriter

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
_PRUNE_EVERY = 100
_CHANNEL, _UNSTORED_CHANNEL = "buzz_feed", "buzz_unstored"
_NEWEST = "SELECT coalesce(max(number), 0) FROM feed"


class PostgresFeed:
    def __init__(self, address: str, pool: ConnectionPool) -> None:
        self.process = uuid.uuid4().hex
        self._address = address
        self._pool = pool
        self._logins = 0

    def newest(self) -> int:
        found: list[tuple[int]] = []
        with self._pool.connection(lambda database: found.extend(database.execute(_NEWEST))):
            return found[0][0]

    def since(self, number: int | None, transaction: Transaction) -> tuple[int, list[bytes] | None]:
        assert isinstance(transaction.events, PostgresWriter)
        run = transaction.events.run
        ((newest, size),) = run(
            f"SELECT ({_NEWEST}), "
            "(SELECT coalesce(sum(length(body)), 0) FROM feed WHERE number > ?)",
            [2**62 if number is None else number],
        )
        if number is None or size > limits.CATCH_UP_BYTES:
            return newest, None
        statement = "SELECT body FROM feed WHERE number > ? ORDER BY number"
        bodies = [body for (body,) in run(statement, [number])] if newest > number else []
        return newest, bodies if len(bodies) == newest - number else None

    def post(self, number: int, body: bytes, transaction: Transaction) -> None:
        assert isinstance(transaction.events, PostgresWriter)
        transaction.events.run(
            "WITH added AS (INSERT INTO feed (number, body) VALUES (?, ?)) "
            f"SELECT pg_notify('{_CHANNEL}', ?)",
            (number, body, f"{self.process} {number}"),
        )
        if number % _PRUNE_EVERY == 0:
            transaction.events.run(
                "DELETE FROM feed WHERE number < least(?, (SELECT number FROM feed "
                "WHERE at > now() - ? * interval '1s' ORDER BY 1 LIMIT 1))",
                (number - limits.FEED_ROWS, limits.FEED_SECONDS),
            )

    def use_once(self, id_: str, seconds: float) -> bool:
        # Not waiting for the disk: only a crash of the server itself could forget a login.
        begin = executing("BEGIN; SET LOCAL synchronous_commit = off")
        with self._pool.connection(begin) as database:
            self._logins += 1
            if self._logins % _PRUNE_EVERY == 1:
                database.execute(
                    "DELETE FROM logins WHERE id IN "
                    "(SELECT id FROM logins WHERE expires < now() FOR UPDATE SKIP LOCKED)"
                )
            added = database.execute(
                "INSERT INTO logins VALUES (%s, now() + %s * interval '1s') ON CONFLICT DO NOTHING",
                (bytes.fromhex(id_), seconds),
            )
            return added.rowcount == 1

    async def watch(self, wake: Callable[[int], None]) -> None:
        async for database in self._connections():
            try:
                await database.execute(f"LISTEN {_CHANNEL}")
                while True:
                    ((newest,),) = await (await database.execute(_NEWEST)).fetchall()
                    wake(newest)
                    async with aclosing(database.notifies(timeout=_TICK_SECONDS)) as notices:
                        async for notice in notices:
                            process, number = notice.payload.split()
                            if process != self.process:
                                wake(int(number))
            except psycopg.Error as error:
                log.warning("Lost the database: %s", reason_for(error))
            finally:
                await database.close()

    async def send_unstored(self, texts: asyncio.Queue[str]) -> None:
        notify = f"SELECT pg_notify('{_UNSTORED_CHANNEL}', %s || each) FROM unnest(%s::text[]) each"
        async for database in self._connections():
            with suppress(psycopg.Error):
                async with database:
                    while True:
                        batch = [await texts.get()]
                        batch += (texts.get_nowait() for _ in range(texts.qsize()))
                        await database.execute(notify, (f"{self.process} ", batch))

    async def receive_unstored(self, on_text: Callable[[str], None]) -> None:
        async for database in self._connections():
            with suppress(psycopg.Error):
                async with database:
                    while True:  # A statement now and then shows that the server still answers.
                        await database.execute(f"LISTEN {_UNSTORED_CHANNEL}")
                        async with aclosing(database.notifies(timeout=_TICK_SECONDS)) as notices:
                            async for notice in notices:
                                process, _, text = notice.payload.partition(" ")
                                if process != self.process:
                                    on_text(text)

    async def run_election(self, lead: Callable[[bool], None]) -> None:
        async for database in self._connections():
            is_leader = False
            try:
                await database.execute(f"SET idle_session_timeout = {limits.HUNG_SECONDS * 1000}")
                while True:
                    test = "true" if is_leader else f"pg_try_advisory_lock({LEADER_LOCK})"
                    holds = await (await database.execute(f"SELECT {test}")).fetchone()
                    if holds == (True,) and not is_leader:
                        is_leader = True
                        lead(True)
                    await asyncio.sleep(_TICK_SECONDS)
            except psycopg.Error:
                if is_leader:
                    lead(False)
            finally:
                await database.close()

    async def _connections(self) -> AsyncIterator[AsyncTimedConnection]:
        while True:
            try:
                database = await AsyncTimedConnection.connect(self._address, autocommit=True)
                await database.execute(SESSION)
            except psycopg.Error:
                pass
            else:
                yield database
            await asyncio.sleep(_TICK_SECONDS / 4)
