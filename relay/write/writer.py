"""The single writer. It commits waiting jobs as one group, off the event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from buzz_core.errors import InvalidInput
from relay import limits, refusal
from relay.refusal import Refusal
from relay.state import ClusterSignal, WriteOutcome
from relay.store import Store, StoreFailure, Transaction

log = logging.getLogger(__name__)

WriteResult = WriteOutcome | Refusal


class WriteJob(NamedTuple):
    write: Callable[[Transaction], WriteOutcome]
    committed: Callable[[WriteResult], None]
    """Runs on the loop, in order, once the write is durable or refused."""
    event_id: str = ""
    size: int = 0


class StoreWriter:
    """Its thread takes the next group by itself, so it writes while the loop checks signatures.

    This writer has its store to itself. `ClusterWriter` takes turns with other processes.
    """

    def __init__(self, store: Store, on_commit: Callable[[list[WriteOutcome]], None]) -> None:
        """`on_commit` is called on the writer's thread, before its next write."""
        self._store = store
        self._on_commit = on_commit
        self._last_failure = ""
        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[WriteJob | None] = SimpleQueue()
        self._unanswered = self._unanswered_bytes = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    async def start(self) -> None:
        """Get in step with the other processes, if there are any."""

    async def catch_up(self) -> None:
        """Apply every write that other processes have acknowledged."""

    def broadcast(self, cluster_signal: ClusterSignal, size: int = 0) -> None:
        """Send other processes something that is never stored."""

    def submit(self, job: WriteJob) -> None:
        if job.size and self._unanswered_bytes + job.size > limits.WRITE_BACKLOG_BYTES:
            job.committed(refusal.rate_limited("too many concurrent requests"))
            return
        self._unanswered += 1
        self._unanswered_bytes += job.size
        self._idle.clear()
        self._queue.put(job)

    async def flush(self) -> None:
        """Wait until every write so far is answered."""
        await self._idle.wait()

    async def close(self) -> None:
        while self._unanswered:
            await self.flush()
        self._queue.put(None)
        self._thread.join()

    def _work(self) -> None:
        while first := self._queue.get():
            waiting = (self._queue.get() for _ in range(self._queue.qsize()))
            group = [first, *filter(None, waiting)]
            self._loop.call_soon_threadsafe(self._answer, group, self._commit(group))

    def _answer(self, group: list[WriteJob], results: list[WriteResult]) -> None:
        for job, result in zip(group, results, strict=True):
            self._unanswered -= 1
            self._unanswered_bytes -= job.size
            try:
                job.committed(result)
            except Exception:  # The rest of the group must still be answered.
                log.exception("A committed write could not be announced")
        if not self._unanswered:
            self._idle.set()

    def _commit(self, jobs: list[WriteJob]) -> list[WriteResult]:
        try:
            results = self._write(jobs, [job.event_id for job in jobs if job.event_id])
        except StoreFailure as failure:
            if self._last_failure != str(failure):
                log.error("Cannot commit: %s", failure)
            self._last_failure = str(failure)
            return [refusal.error("database error")] * len(jobs)
        except Exception as failure:
            if len(jobs) > 1:  # One bad job must not cost its neighbours their writes.
                return [result for job in jobs for result in self._commit([job])]
            if isinstance(failure, Refusal):
                return [failure]
            log.exception("A write failed")
            return [refusal.error("internal server error")]
        self._on_commit(outcomes_in(results))
        self._last_failure = ""
        return results

    def _write(self, jobs: list[WriteJob], event_ids: list[str]) -> list[WriteResult]:
        with self._store.transaction(event_ids) as transaction:
            return [run(job, transaction) for job in jobs]


async def wait_for_result(submit: Callable[[Callable[[WriteResult], None]], None]) -> WriteOutcome:
    """Wait for a write's result, and raise it if it is a refusal."""
    answered: asyncio.Future[WriteResult] = asyncio.get_running_loop().create_future()
    submit(answered.set_result)
    result = await asyncio.shield(answered)
    if isinstance(result, Refusal):
        raise result
    return result


def outcomes_in(results: Sequence[WriteResult]) -> list[WriteOutcome]:
    return [each for each in results if isinstance(each, WriteOutcome)]


def run(job: WriteJob, transaction: Transaction) -> WriteResult:
    writes = transaction.writes
    try:
        return job.write(transaction)
    except (Refusal, InvalidInput) as failure:
        refused = failure if isinstance(failure, Refusal) else refusal.invalid(failure)
        if transaction.writes != writes:  # It is half done, so the whole group is undone.
            raise refused from None
        return refused
