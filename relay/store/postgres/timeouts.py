"""Connections that give up on a server that hangs. Its kernel still answers, so TCP would not."""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

from relay import limits

T = TypeVar("T")


class ServerTimeout(psycopg.OperationalError):
    pass


class TimedConnection(psycopg.Connection[tuple[Any, ...]]):
    is_patient = False
    """For a statement that may rightly take long."""

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(gen if self.is_patient else _timed(gen, self), *arguments, **options)


class AsyncTimedConnection(psycopg.AsyncConnection[tuple[Any, ...]]):
    async def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return await super().wait(_timed(gen, self), *arguments, **options)


def _timed(steps: PQGen[T], database: psycopg.BaseConnection[Any]) -> PQGen[T]:
    """The driver resumes it several times a second, saying whether the socket is ready."""
    last_sign = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                last_sign = time.monotonic()
            elif time.monotonic() - last_sign > limits.DATABASE_SECONDS:
                database.pgconn.finish()
                raise ServerTimeout(f"no answer for {limits.DATABASE_SECONDS} seconds")
            wanted = steps.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result
