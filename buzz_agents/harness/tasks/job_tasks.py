"""What becomes of this agent's tasks for jobs: they go once they are merged, or are kept apart."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from buzz_agents.checkouts.in_use import InUseLock
from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_core.errors import BuzzError, Conflict
from buzz_core.nostr import Event
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.kinds import Kind
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.5, 60
_QUIET_SHARE = 0.1
"""It looks again after this share of the time for which its channels have been quiet."""


@dataclass(kw_only=True)
class JobTasks:
    """Another agent does the merging or the discarding, and leaves a mark in the job's checkout."""

    pool: RuntimePool
    registry: TaskRegistry
    reporter: TaskReporter
    turns: TaskTurns
    cancel: Callable[[ConversationKey], object]

    def __post_init__(self) -> None:
        self._watched: dict[str, AgentTask] = {}
        self._stopped: set[str] = set()
        """The jobs that have just failed or been cancelled."""
        self._woken = asyncio.Event()
        self._woken_at = time.monotonic()
        self.turns.on_job_checkout = self._watch

    def note(self, event: Event) -> None:
        """Call it with each event in a channel, since a merge is followed by an answer."""
        if self._watched:
            if event.kind in (Kind.JOB_ERROR, Kind.JOB_CANCEL):
                self._stopped.add(jobs.id_in(event) or "")
            self._wake()

    async def keep_apart_from(self, key: ConversationKey) -> None:
        """Or the next turn would merge its jobs, and bring back part of a discarded task."""
        if (task := self.registry.get(key.task)) is None:
            return
        thread = None if task.stored.job else task.record.thread_root
        for checkout, info in await asyncio.to_thread(self.registry.job_checkouts, key.channel):
            if info.thread_root == thread or info.parent == task.checkout.id:
                with suppress(BuzzError):  # It has been deleted meanwhile.
                    await asyncio.to_thread(partial(checkout.update, is_kept_apart=True))

    def restore(self) -> None:
        for task in self.registry.unsettled():
            if task.stored.job:
                self._watch(task)

    async def run(self) -> None:
        while True:
            self._woken.clear()
            stopped, self._stopped = self._stopped, set()
            for task in list(self._watched.values()):
                with suppress(Conflict):  # It is in use, so it is looked at again.
                    if not await self._goes_on(task, stopped):
                        del self._watched[task.id]
            await wait_for_event(self._woken, self._delay())

    def _watch(self, task: AgentTask) -> None:
        self._watched[task.id] = task
        self._wake()

    def _wake(self) -> None:
        self._woken_at = time.monotonic()
        self._woken.set()

    def _delay(self) -> float | None:
        if not self._watched:
            return None
        if any(map(self.reporter.is_active, self._watched.values())):
            return _SHORTEST_SECONDS
        quiet = time.monotonic() - self._woken_at
        return min(max(quiet * _QUIET_SHARE, _SHORTEST_SECONDS), _LONGEST_SECONDS)

    async def _goes_on(self, task: AgentTask, stopped: set[str]) -> bool:
        """Return whether there is still something to wait for."""
        checkout, stored = task.checkout, task.stored
        try:
            if not checkout.exists:
                return False
            info = checkout.info
            if info.is_merged:
                return self.reporter.is_active(task) or not await self._delete(task)
            if stopped & {stored.job, *stored.jobs_above}:
                await task.call(partial(checkout.update, is_kept_apart=True))
                return False
            if info.is_kept_apart and self.reporter.is_active(task):
                self.cancel(task.key)
            return not info.is_kept_apart
        except Conflict:
            raise
        except BuzzError as error:
            log.warning("Could not tidy a job's task: %s", error)
            return False

    async def _delete(self, task: AgentTask) -> bool:
        async with task.locked(seconds=0):
            for slot in self.pool.slots_of(task.id):
                await self.pool.release(slot)
            if (
                hold := InUseLock.take(task.checkout, is_alone=True)
            ) is None:  # A shell is open in it.
                return False
            with closing(hold):
                await self.turns.save(task)
                if not task.checkout.info.is_merged:  # It has changed since, and is merged again.
                    return False
                task.stored.has_work = False  # After a crash it would count as discarded.
                self.reporter.update(task)
                await task.call(task.checkout.delete)
            self.reporter.report_gone(task, had_work=False)
        return True
