"""Where a job's checkout starts from, and how its work comes back for the turn that gathers it."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.snapshots.steps import EDITS
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.jobs import digest
from buzz_agents.harness.jobs.lookups import JobLookups
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.tasks import briefing
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.task import AgentTask
from buzz_core.errors import BuzzError
from buzz_core.protocol import tags
from buzz_core.protocol.agents.jobs import MAX_FILES, Job, JobState
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_LOCK_SECONDS = 60
"""For a turn that goes on after it has given out a job, or has finished one with a tool."""
_TRY_SECONDS = 0.1


@dataclass(kw_only=True)
class JobCheckouts:
    config: HarnessConfig
    registry: TaskRegistry
    lookups: JobLookups

    def __post_init__(self) -> None:
        self._state = self.lookups.client.state

    # A job begins.

    @asynccontextmanager
    async def source_of(
        self, task: AgentTask, lineage: Sequence[Job]
    ) -> AsyncIterator[tuple[Checkout | None, list[str]]]:
        """Yield the checkout to start from, if there is one, and what to tell the model of it."""
        for source in await self._sources(task, lineage) if task.stored.job and lineage else ():
            async with _locked(source) as is_locked:
                if source.exists:  # One that holds nothing is deleted after its turn.
                    if is_locked:
                        await task.call(partial(source.snapshot, label=EDITS, by=""))
                    busy = [] if is_locked else [briefing.SOURCE_WAS_BUSY]
                    yield source, [briefing.FROM_DELEGATED_WORK, *busy]
                    return
        yield None, []

    async def _sources(self, task: AgentTask, lineage: Sequence[Job]) -> list[Checkout]:
        """Return those of the jobs above it, nearest first, and then its thread's."""
        channel, thread = task.record.channel, lineage[0].details.thread
        found = await asyncio.to_thread(self.registry.checkouts_in, channel)
        here = [(x, info) for x, info in found if x.project.root == task.checkout.project.root]
        above = [x for job in lineage[1:] for x, info in here if info.job == job.id]
        root = thread and self.registry.id_of(thread, channel)
        shared = [(x, info) for x, info in here if not info.job]
        threads = [x for x, _ in shared if x.task_id == root]
        conversation = self._state.conversations.get(channel)
        if shared and not threads and conversation and conversation.is_direct:
            threads = [max(shared, key=lambda each: each[1].created_at)[0]]  # Its current task.
        return above + threads

    async def askers_of(self, lineage: Sequence[Job]) -> list[str]:
        """Only the owner's agents are believed, and only of someone who could ask this one."""
        owner, people, found = self.config.owner or "", self._state.people, []
        for job in lineage:
            conversation = self._state.conversations.get(job.details.channel)
            if people[job.requester].owner != owner or not conversation or conversation.is_direct:
                break
            found += await self.lookups.askers_of(job)
        return [key for key in found if key != owner and self.config.gate.admits(key, owner)]

    # What its updates say.

    def disk_for(self, request: AgentRequest) -> str:
        """Empty for an agent that works in place."""
        return self._disk_in(request.channel) if request.task else ""

    async def files_of(self, request: AgentRequest) -> list[str] | None:
        """Return what its job has changed, or `None` if git cannot tell."""
        if (task := self.registry.get(request.task)) is None:
            return None
        try:
            since = partial(task.checkout.paths_since, task.stored.job_began_at[1])
            return (await task.call(since))[:MAX_FILES]
        except BuzzError as error:
            if not task.checkout.exists:  # It held nothing.
                return []
            log.warning("Could not list a job's files: %s", error)
            return None

    # Its work is gathered.

    async def to_gather(self, task: AgentTask, requests: Sequence[AgentRequest]) -> list[Job]:
        """Return the jobs whose results the turn is given, and any that wait in its thread."""
        found = await self.lookups.gathered_by(requests)
        if not task.stored.job:
            channel = task.record.channel
            waiting = await self._waiting(task)
            threads = {x.root for x in requests} & {x.thread_root for _, x in waiting.values()}
            for thread in sorted(threads):
                ended = await self.lookups.ended_in(channel, thread)
                found += (x for x in ended if any(y.id in waiting for y in _finished([x])))
        return sorted({x.id: x for x in found}.values(), key=lambda x: tags.order_of(x.request))

    async def merge(self, task: AgentTask, gathered: Sequence[Job]) -> list[Job]:
        """Return those that were merged now. The caller has locked the task."""
        waiting, merged = await self._waiting(task) if gathered else {}, []
        for job in (each for each in _finished(gathered) if each.id in waiting):
            theirs = waiting[job.id][0]
            try:
                async with _locked(theirs) as is_locked:
                    if is_locked and await task.call(partial(self._merge, task, theirs, job)):
                        merged.append(job)
            except BuzzError as error:  # Or no turn could ever run in this thread again.
                log.warning("Could not merge a job: %s", error)
        return merged

    def _merge(self, task: AgentTask, theirs: Checkout, job: Job) -> bool:
        if not (theirs.exists and _waits(theirs.info)):
            return False
        theirs.snapshot(label=EDITS, by="")  # Its agent may have been killed before it took one.
        agent = job.details.assignee
        task.checkout.merge(theirs, label=f"{self._state.people[agent].name}'s job", by=agent)
        return True

    async def _waiting(self, task: AgentTask) -> dict[str, tuple[Checkout, CheckoutInfo]]:
        found = await asyncio.to_thread(self.registry.job_checkouts, task.record.channel)
        root = task.checkout.project.root
        return {
            info.job: (x, info)
            for x, info in found
            if _waits(info) and x.project.root == root and x.id != task.checkout.id
        }

    async def left_open(self, task_id: str | None, gathered: Sequence[Job]) -> list[str]:
        """Return what the asker must be told when a turn has ended."""
        task = self.registry.get(task_id)
        return self.conflicts(task) + self._settled(task, gathered) + await self.unmerged(gathered)

    def _settled(self, task: AgentTask | None, gathered: Sequence[Job]) -> list[str]:
        """Return a line for each conflict with a deletion, since the model may have ignored it."""
        if task is None:
            return []
        with suppress(BuzzError):
            info, work = task.checkout.info, task.checkout.work_folder
            every = (x for y in _finished(gathered) for x in info.unmarked_conflicts.get(y.id, ()))
            found = {git.shown(x.name): x for x in every if x not in info.steps[-1].conflicts}
            is_kept = {path: any(folders.statuses(work, [x.name])) for path, x in found.items()}
            agents = {path: x.by for path, x in found.items()}
            return digest.conflicts(agents, self._state.people, is_kept)
        return []

    def conflicts(self, task: AgentTask | None) -> list[str]:
        """Return a line for each that is unresolved."""
        with suppress(BuzzError):
            found = task.checkout.info.steps[-1].conflicts if task else ()
            return digest.conflicts({git.shown(x.name): x.by for x in found}, self._state.people)
        return []

    async def unmerged(self, gathered: Sequence[Job]) -> list[str]:
        """Return a line for each finished job whose work is still in a task of its own."""
        if not gathered:
            return []
        channel = gathered[0].details.channel
        found = await asyncio.to_thread(self.registry.job_checkouts, channel)
        left = {x.job for _, x in found if not x.is_merged and x.steps[0].tree != x.steps[-1].tree}
        lines, elsewhere = [], set()
        for job in _finished(gathered):
            name = one_line(self._state.people[job.details.assignee].name)
            if job.id in left:
                lines.append(f"Not merged: the work of {name} stays in its own task, {job.id[:8]}.")
            elif job.has_own_task and job.disk != self._disk_in(channel):
                if job.may_have_work and (job.details.parent, job.disk) not in elsewhere:
                    where = f"is on another machine, in task {job.id[:8]}"
                    lines.append(f"Not merged: the work of {name} {where}.")
                elsewhere.add((job.id, job.disk))
        return lines

    def _disk_in(self, channel: str) -> str:
        """It differs by channel, since all who read the channel see it."""
        with suppress(BuzzError):  # With a full disk, the turn itself fails and says so.
            disk = self.registry.store.disk_id()
            return hashlib.sha256(f"{disk} {channel}".encode()).hexdigest()[:16]
        return ""


def _waits(info: CheckoutInfo) -> bool:
    return not (info.is_merged or info.is_kept_apart)


def _finished(jobs: Sequence[Job]) -> Iterator[Job]:
    """With those below them, since a router or a lead with no checkout merges nothing."""
    for job in jobs:
        if job.state is JobState.DONE:
            yield job
            yield from _finished(job.children)


@asynccontextmanager
async def _locked(checkout: Checkout) -> AsyncIterator[bool]:
    """Yield whether another task's lock was had in time."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while not (is_locked := checkout.try_lock()) and time.monotonic() < deadline:
        await asyncio.sleep(_TRY_SECONDS)
    try:
        yield is_locked
    finally:
        checkout.unlock()
