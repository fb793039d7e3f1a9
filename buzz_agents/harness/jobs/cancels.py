"""An owner's cancel or discard in a thread also ends the jobs that the agent gave out there."""

from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from buzz_agents.harness.jobs.lookups import JobLookups
from buzz_core.errors import Refused
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.kinds import Kind

BY_OWNER = "My owner cancelled this."
_NEWEST = 200
"""At the top level, a cancel covers this many of the channel's jobs."""


@dataclass
class JobCancels:
    lookups: JobLookups

    def __post_init__(self) -> None:
        self._cancelled_at: dict[tuple[str, str | None], tags.Order] = {}

    def covers(self, job: Job) -> bool:
        """Whether nobody wants its result any more, so that it must start no turn."""
        places = ((job.details.channel, thread) for thread in (job.details.thread, None))
        times = (self._cancelled_at[x] for x in places if x in self._cancelled_at)
        return any(tags.order_of(job.request) < at for at in times)

    def cancel(
        self, channel: str, thread: str | None, asked_at: tags.Order | None = None
    ) -> Coroutine[Any, Any, bool]:
        """`covers` holds at once. The coroutine returns whether any was open at `asked_at`."""
        now = self._cancelled_at[channel, thread] = tags.next_timestamp()
        return self._cancel(channel, thread, asked_at or now)

    async def _cancel(self, channel: str, thread: str | None, asked_at: tags.Order) -> bool:
        api, retry = self.lookups.api, self.lookups.publisher.retry
        try:
            if thread:
                tops = jobs.roots_of(await retry(partial(api.under, channel, thread)))
            else:
                tops = await retry(partial(api.newest, channel, _NEWEST))
        except Refused:  # As when the agent has left the channel.
            return False
        return await self._end(tops, asked_at)

    async def _end(self, found: Sequence[Job], asked_at: tags.Order) -> bool:
        """The relay cancels what is below a job that ends."""
        me, had_any = self.lookups.client.me, False
        for job in filter(self.covers, found):
            is_given = job.requester == me
            if not (is_given or (job.details.assignee == me and job.children)):
                had_any |= await self._end(job.children, asked_at)
            elif job.ending:  # Its assignee may have obeyed the same command first.
                had_any |= tags.order_of(job.ending) > asked_at
            else:
                kind, had_any = Kind.JOB_CANCEL if is_given else Kind.JOB_ERROR, True
                await self.lookups.publisher.publish(partial(job.update, kind, BY_OWNER))
        return had_any
