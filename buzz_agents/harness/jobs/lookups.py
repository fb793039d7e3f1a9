"""How jobs are related. Anyone can name any thread, parent or cause, so each link is checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.client.api.jobs import JobApi
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import NotFound
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import MAX_DEPTH, Job
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS


@dataclass
class JobLookups:
    client: LiveClient
    publisher: Publisher

    def __post_init__(self) -> None:
        self.api = JobApi(self.client.queries)

    async def load(self, id_: str | None) -> Job | None:
        try:
            return await self.publisher.retry(partial(self.api.get, id_)) if id_ else None
        except NotFound:
            return None

    async def with_siblings(self, job: Job) -> list[Job]:
        group = await self.publisher.retry(partial(self.api.with_siblings, job))
        return [each for each in group if _place(each) == _place(job)]

    async def lineage(self, job: Job) -> list[Job]:
        """Return a job, and then each job above it."""
        found = [job]
        while len(found) < MAX_DEPTH and (parent := await self.load(found[-1].details.parent)):
            if parent.details.assignee != found[-1].requester or _place(parent) != _place(job):
                break
            found.append(parent)
        return found

    async def joined_by(self, job: Job) -> list[Job]:
        """Return the jobs whose results an aggregator's job was given."""
        joined = await self._ended_by(await self._cause_of(job), job)
        return await self.with_siblings(joined) if joined else []

    async def gathered_by(self, requests: Sequence[AgentRequest]) -> list[Job]:
        """Return the jobs whose results a turn is given."""
        found = []
        for request in requests:
            if request.job:
                found += await self.joined_by(Job(request.job))
            if request.event.kind in jobs.ENDINGS:
                last = await self.load(jobs.id_in(request.event))
                if last and (last.requester, last.details.channel) == (
                    self.client.me,
                    request.channel,
                ):
                    found += await self.with_siblings(last)
        return found

    async def ended_in(self, channel: str, thread: str) -> list[Job]:
        """Return a thread's topmost jobs, but for those with a sibling that is still awaited."""
        found = await self.publisher.retry(partial(self.api.under, channel, thread))
        tops = [
            x for x in found.values() if not x.details.parent and _place(x) == (channel, thread)
        ]
        awaited = {each.purpose for each in tops if each.is_awaited}
        return [each for each in tops if each.purpose not in awaited]

    async def askers_of(self, job: Job) -> list[str]:
        """Return for whom its requester gave it. A router's asker must have asked in its thread."""
        found = list(Guests.of_job(job.request).keys)
        if asker := job.details.asker:
            cause = await self._cause_of(job)
            if joined := await self._ended_by(cause, job):
                cause = await self._cause_of(joined)
            if cause and cause.kind in MESSAGE_KINDS and cause.pubkey == asker:
                found += [asker] * (Message.parse(cause).root == job.details.thread)
        return found

    async def _cause_of(self, job: Job) -> Event | None:
        if (cause := job.details.cause) is None:
            return None
        found = await self.publisher.retry(partial(self.client.http.query, messages.by_id(cause)))
        here = (x for x in found if (x.id, tags.channel_of(x)) == (cause, job.details.channel))
        return next(here, None)

    async def _ended_by(self, ending: Event | None, beside: Job) -> Job | None:
        job = (
            await self.load(jobs.id_in(ending)) if ending and ending.kind in jobs.ENDINGS else None
        )
        if job is None or _place(job) != _place(beside):
            return None
        is_beside = (job.requester, job.details.parent) == (beside.requester, beside.details.parent)
        return job if is_beside else None


def _place(job: Job) -> tuple[str, str | None]:
    return (job.details.channel, job.details.thread)
