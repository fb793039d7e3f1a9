"""The single writer. It commits waiting jobs as one group, off the event loop."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from buzz_core.errors import InvalidInput
from relay import refusal
from relay.refusal import Refusal
from relay.state import Outcome
from relay.store import Store, StoreFailure, Transaction

log = logging.getLogger(__name__)

Job = Callable[[Transaction], Outcome]
Verdict = Outcome | Refusal
"""A job raises `Refusal` only before it writes. Any other exception undoes its writes."""


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "writer")
        self._waiting: list[tuple[Job, Callable[[Verdict], None]]] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job, committed: Callable[[Verdict], None]) -> None:
        """Queue a job. `committed` runs on the loop, in order, once the job is durable."""
        self._waiting.append((job, committed))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, self._waiting = self._waiting, []
            jobs = [job for job, _ in group]
            verdicts = await loop.run_in_executor(self._thread, self._commit, jobs)
            for (_, committed), verdict in zip(group, verdicts, strict=True):
                committed(verdict)

    def _commit(self, jobs: list[Job]) -> list[Verdict]:
        try:
            with self._store.transaction() as transaction:
                return [_run(job, transaction) for job in jobs]
        except StoreFailure as failure:
            log.error("Cannot commit: %s", failure)
            return [refusal.error("database error")] * len(jobs)
        except Exception as failure:
            if len(jobs) > 1:  # One bad job must not cost its neighbours their writes.
                return [verdict for job in jobs for verdict in self._commit([job])]
            if isinstance(failure, InvalidInput):
                return [refusal.invalid(failure)]
            log.exception("A write failed")
            return [refusal.error("internal server error")]


def _run(job: Job, transaction: Transaction) -> Verdict:
    try:
        return job(transaction)
    except Refusal as refused:
        return refused
