"""The harness's part in jobs: it keeps its own alive, ends them, and gathers those that it gave."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Protocol

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.jobs import digest
from buzz_agents.harness.jobs.cancels import JobCancels
from buzz_agents.harness.jobs.lookups import JobLookups
from buzz_agents.harness.output.publisher import ClosingAnswer, Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError, NotFound
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job, JobState
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import media, messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import Kind

WaitForTurn = Callable[[Event], Awaitable[None]]

RESULTS = "job results"
_TICK_SECONDS = 0.5
_OTHERS_KEPT = 2000
_MAX_RESULT_BYTES = messages.MAX_TEXT_BYTES - 2000  # An answer adds a name.


class JobCheckoutQueries(Protocol):
    """What the agent's tasks know of its jobs."""

    def disk_for(self, request: AgentRequest) -> str: ...

    async def files_of(self, request: AgentRequest) -> list[str] | None: ...

    async def left_open(self, task_id: str | None, gathered: Sequence[Job]) -> list[str]: ...


@dataclass(kw_only=True)
class Delegation:
    client: LiveClient
    ledger: Ledger
    publisher: Publisher
    checkouts: JobCheckoutQueries
    cancels: JobCancels

    def __post_init__(self) -> None:
        self.lookups = JobLookups(self.client, self.publisher)
        self.endings_in_progress = 0
        self._gathering = asyncio.Lock()
        self._woken = asyncio.Event()
        self._of_others: dict[str, None] = {}

    def note_request(self, request: Event) -> None:
        """A job that was seen to be given by someone else costs no query when it ends."""
        if request.kind == Kind.JOB_REQUEST and request.pubkey != self.client.me:
            self._of_others[request.id] = None
            if len(self._of_others) > _OTHERS_KEPT:
                del self._of_others[next(iter(self._of_others))]

    def wake(self) -> None:
        """The open requests have changed, so `keep_alive` must look at them again."""
        self._woken.set()

    async def keep_alive(self, open_requests: Callable[[], Sequence[AgentRequest]]) -> None:
        """Tell the relay of each job that is queued or running, or it would fail it as silent."""
        due: dict[str, float] = {}
        while True:
            self._woken.clear()
            mine = {x.job.id: Job(x.job) for x in open_requests() if x.job}
            now = time.monotonic()
            due = {id_: due.get(id_, 0) for id_, job in mine.items() if job.details.timeout}
            for id_ in [id_ for id_, at in due.items() if at <= now]:
                job = mine[id_]
                if due[id_] or time.time() - job.request.created_at > job.details.timeout / 3:
                    await self.client.send_ephemeral(job.update(Kind.JOB_PROGRESS))
                due[id_] = now + job.details.timeout / 3
            await (asyncio.sleep(_TICK_SECONDS) if due else self._woken.wait())

    async def accept(self, request: AgentRequest) -> None:
        """Tell the relay that work on a job begins, unless this is a retry."""
        if request.job and request.job.id == request.id and not request.prompted_at:
            disk = self.checkouts.disk_for(request)
            await self.client.send_ephemeral(Job(request.job).update(Kind.JOB_ACCEPTED, disk=disk))

    async def group_of(self, ending: Event) -> list[Job]:
        """Return the job that has ended with those given out beside it, if they are mine."""
        if (job := await self._given_by_me(ending)) is None:
            return []
        return await self.lookups.with_siblings(job)

    async def gather(
        self, ending: Event, submit: Callable[[AgentRequest], None], wait_for_turn: WaitForTurn
    ) -> None:
        """Once the last of the jobs that it gave out has ended, ask for one turn with them all."""
        self.endings_in_progress += 1
        try:
            await self._gather(ending, submit, wait_for_turn)
        finally:
            self.endings_in_progress -= 1

    async def _gather(
        self, ending: Event, submit: Callable[[AgentRequest], None], wait_for_turn: WaitForTurn
    ) -> None:
        if (job := await self._given_by_me(ending)) is None:
            self.ledger.mark_handled([ending.id])
            return
        await wait_for_turn(job.request)  # It may still be giving out others.
        async with self._gathering:
            group = await self.lookups.with_siblings(job)
            spec = job.details
            endings = [each.ending for each in group if each.ending]
            if not endings or any(each.is_awaited for each in group):
                return
            if (last := max(endings, key=tags.order_of)).id not in self.ledger:
                parent = await self.lookups.load(spec.parent)
                fresh = [x for x in group if x.ending and x.ending.id not in self.ledger]
                is_wanted = not spec.parent or (parent and not parent.ending)
                if is_wanted and not all(map(self.cancels.covers, fresh)):
                    text = digest.digest(fresh, self.client.state.people)
                    request = AgentRequest(
                        event=last,
                        channel=spec.channel,
                        text=text,
                        tag=RESULTS,
                        is_addressed=True,
                        is_from_person=False,
                        is_inline=False,
                        guests=str(reduce(or_, (Guests.of_job(x.request) for x in group))),
                    )
                    submit(request.for_job(parent.request if parent else None, spec.thread))
            self.ledger.mark_handled([x.id for x in (ending, *endings) if x.id not in self.ledger])

    async def work_on(
        self,
        request: AgentRequest,
        prompt_model: Callable[[], Awaitable[ClosingAnswer]],
        spent: Callable[[], Awaitable[Spend]],
    ) -> None:
        """Run a job's turn, and publish its result.

        A model that finished the job with a tool and then failed still gets its answer posted.
        """
        await self.accept(request)
        answer = ClosingAnswer()
        try:
            if not await self._has_ended(request):
                answer = await prompt_model()
        except asyncio.CancelledError:
            # Not if it is to run again, since a later launch takes a spend for a finished turn.
            if request.state in (RequestState.ENDED, RequestState.WITHDRAWN):
                await self._report_spend(request, await spent())
            raise
        except BuzzError:
            if not await self._has_ended(request):
                await self._report_spend(request, await spent())
                raise
        if request.prompted_at:
            await self._after_turn(request, request.prompted_at, answer, await spent())

    async def finish(
        self,
        request: AgentRequest,
        job: Job,
        text: str,
        spend: Spend | None = None,
        posted_messages: Sequence[Message] = (),
    ) -> None:
        """The answer goes first, so that a crash cannot leave a job done and its asker untold."""
        warnings = await self._warnings_for(request, job) if text.strip() else []
        room = max(_MAX_RESULT_BYTES - len("\n\n".join(warnings).encode(errors="replace")), 1000)
        text = text.encode(errors="replace")[:room].decode(errors="ignore").strip()
        parts = [text, *(x for x in warnings if x not in text)] if text else []
        asker = job.details.asker if job.details.answers else None
        if asker and parts and job.state not in (JobState.CANCELLED, JobState.FAILED):
            posted = "\n\n".join(each.text for each in posted_messages)
            unsaid = [part for part in parts if part not in posted]
            if unsaid or not any(asker in each.mentions for each in posted_messages):
                await self.publisher.answer_asker(
                    request, asker, "\n\n".join(unsaid) or "That is my answer."
                )
        if not job.ending:
            kind = Kind.JOB_RESULT if text else Kind.JOB_ERROR
            words = "\n\n".join(parts) or "My turn ended with no result."
            found = await self.checkouts.files_of(request)
            disk = "" if found is None else self.checkouts.disk_for(request)
            files = digest.files_in(text) if found is None else found
            await self.publisher.publish(partial(job.update, kind, words, files, spend, disk))

    async def _given_by_me(self, ending: Event) -> Job | None:
        if not (id_ := jobs.id_in(ending)) or id_ in self._of_others:
            return None
        try:
            return await self.publisher.retry(
                partial(self.lookups.api.assigned_by, self.client.me, id_)
            )
        except NotFound:
            return None

    async def _has_ended(self, request: AgentRequest) -> bool:
        job = await self.lookups.load(request.job.id) if request.job else None
        return bool(job and job.ending)

    async def _report_spend(self, request: AgentRequest, spend: Spend) -> None:
        """For a turn that publishes no result: it failed, was cancelled or outlasted its job."""
        if request.job and (spend.tokens or spend.cost):
            update = Job(request.job).update(Kind.JOB_PROGRESS, spend=spend)
            await self.client.send_ephemeral(update)

    async def _after_turn(
        self, request: AgentRequest, since: tags.Order, answer: ClosingAnswer, spend: Spend
    ) -> None:
        spoken = await self.publisher.posted_since(request.channel, since[0])
        posted_messages = sorted((x for x in spoken if request.has_reply(x)), key=lambda x: x.order)
        if request.job is None:
            if answer and not posted_messages:
                await self.publisher.answer(request, answer)
            elif not posted_messages:
                await self.publisher.notice(request, "My jobs have ended, and I posted nothing.")
        elif job := await self.lookups.load(request.job.id):
            posted = "\n\n".join(each.text for each in posted_messages)
            closing = media.with_links(answer.text, answer.files)
            text = (posted or closing) if answer.is_narration else (closing or posted)
            is_awaited = (not x.ending or tags.order_of(x.request) >= since for x in job.children)
            if job.ending:
                await self.finish(request, job, job.final_text, None, posted_messages)
                await self._report_spend(request, spend)
            elif request.approvals.cards or request.approvals.needs_turn:
                request.approvals.is_unfinished = True
                waiting = f"{text}\n\nWaiting for my owner's approval.".strip()[-2000:]
                await self.publisher.publish(
                    partial(job.update, Kind.JOB_PROGRESS, waiting, (), spend)
                )
            elif any(is_awaited):
                waiting = "Waiting for the jobs that I gave out."
                await self.publisher.publish(
                    partial(job.update, Kind.JOB_PROGRESS, waiting, (), spend)
                )
            else:
                await self.finish(request, job, text, spend, posted_messages)

    async def _warnings_for(self, request: AgentRequest, job: Job) -> list[str]:
        """The asker hears of each conflict and gap that is left, whatever a model says."""
        joined = await self.lookups.joined_by(job)
        lines = await self.checkouts.left_open(request.task, [*joined, *job.children])
        return lines + digest.warnings(joined, self.client.state.people)
