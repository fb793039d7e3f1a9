"""The single writer. It commits waiting jobs as one group, off the event loop."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from buzz_core.errors import InvalidInput
from relay import limits, refusal
from relay.refusal import Refusal
from relay.state import Outcome
from relay.store import Store, StoreFailure, Transaction

log = logging.getLogger(__name__)

Job = Callable[[Transaction], Outcome]
Verdict = Outcome | Refusal


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "writer")
        self._waiting: list[tuple[Job, Callable[[Verdict], None]]] = []
        self._waiting_bytes = 0
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job, committed: Callable[[Verdict], None], size: int = 0) -> None:
        """Queue a job. `committed` runs on the loop, in order, once the job is durable."""
        if size and self._waiting_bytes + size > limits.WRITE_BACKLOG_BYTES:
            committed(refusal.rate_limited("too many concurrent requests"))
            return
        self._waiting.append((job, committed))
        self._waiting_bytes += size
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())

    async def flush(self) -> None:
        if self._draining:
            await asyncio.shield(self._draining)

    async def close(self) -> None:
        await self.flush()
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, self._waiting, self._waiting_bytes = self._waiting, [], 0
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
            if isinstance(failure, Refusal):
                return [failure]
            log.exception("A write failed")
            return [refusal.error("internal server error")]


def _run(job: Job, transaction: Transaction) -> Verdict:
    writes = transaction.writes
    try:
        return job(transaction)
    except (Refusal, InvalidInput) as failure:
        refused = failure if isinstance(failure, Refusal) else refusal.invalid(failure)
        if transaction.writes != writes:  # It is half done, so the whole group is undone.
            raise refused from None
        return refused
