"""The harness's part in jobs: it keeps its own alive, ends them, and gathers those that it gave."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from buzz_agents.harness import digest
from buzz_agents.harness.ledger import Ledger
from buzz_agents.harness.request import Request
from buzz_agents.harness.voice import Voice
from buzz_core.client.jobs import Jobs
from buzz_core.client.member import Member
from buzz_core.errors import NotFound
from buzz_core.nostr import Event
from buzz_core.protocol import jobs, messages, tags
from buzz_core.protocol.jobs import Job, State
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.usage import Spend

RESULTS = "job results"
_TICK_SECONDS = 0.5
_MAX_RESULT_BYTES = messages.MAX_TEXT_BYTES - 8000  # An answer adds a name and warnings.


class Delegation:
    def __init__(self, member: Member, ledger: Ledger, voice: Voice) -> None:
        self.jobs = Jobs(member.lookup)
        self._member, self._ledger, self._voice = member, ledger, voice
        self._gathering = asyncio.Lock()
        self._has_job = asyncio.Event()

    def note_job(self) -> None:
        self._has_job.set()

    async def keep_alive(self, held: Callable[[], Sequence[Request]]) -> None:
        """Tell the relay of each job that is queued or running, or it would fail it as silent."""
        due: dict[str, float] = {}
        while True:
            self._has_job.clear()
            mine, now = {x.job.id: Job(x.job) for x in held() if x.job}, time.monotonic()
            due = {id_: due.get(id_, 0) for id_, job in mine.items() if job.brief.timeout}
            for id_ in [id_ for id_, at in due.items() if at <= now]:
                job = mine[id_]
                if due[id_] or time.time() - job.request.created_at > job.brief.timeout / 3:
                    await self._member.signal(job.update(Kind.JOB_PROGRESS))
                due[id_] = now + job.brief.timeout / 3
            await (asyncio.sleep(_TICK_SECONDS) if due else self._has_job.wait())

    async def accept(self, request: Request) -> None:
        if request.job and request.job.id == request.id and not request.prompted_at:
            await self._member.signal(Job(request.job).update(Kind.JOB_ACCEPTED))

    async def load(self, id_: str | None) -> Job | None:
        try:
            return await self._voice.insist(partial(self.jobs.get, id_)) if id_ else None
        except NotFound:
            return None

    async def group_of(self, ending: Event) -> list[Job]:
        """Return the job that has ended with those given out beside it, if they are mine."""
        job = await self.load(jobs.id_in(ending))
        if job is None or job.requester != self._member.me:
            return []
        return await self._voice.insist(partial(self.jobs.alongside, job))

    async def gather(self, ending: Event, submit: Callable[[Request], None]) -> None:
        """Once the last of the jobs that it gave out has ended, ask for one turn with them all."""
        async with self._gathering:
            group = [] if ending.id in self._ledger else await self.group_of(ending)
            endings = [job.ending for job in group if job.ending]
            if len(endings) < len(group):
                return
            last = max(endings, key=tags.order_of, default=None)
            if last and last.id not in self._ledger:
                brief = group[0].brief
                parent = await self.load(brief.parent)
                fresh = [x for x in group if x.ending and x.ending.id not in self._ledger]
                if not brief.parent or (parent and not parent.ending):
                    text = digest.digest(fresh, self._member.people)
                    request = Request(last, brief.channel, text, RESULTS, True, False, False)
                    submit(request.for_job(parent.request if parent else None, brief.thread))
            self._ledger.settle(x.id for x in (ending, *endings) if x.id not in self._ledger)

    async def after_turn(self, request: Request, closing_text: str, spend: Spend) -> None:
        assert request.prompted_at
        spoken = await self._voice.spoken_since(request.channel, request.prompted_at[0])
        said = sorted((x for x in spoken if request.is_met_by(x)), key=lambda x: x.order)
        if request.job is None:
            if closing_text and not said:
                await self._voice.answer(request, closing_text)
            elif not said:
                await self._voice.notice(
                    request, "My jobs have ended, and I posted nothing on them."
                )
        elif job := await self.load(request.job.id):
            text = closing_text or "\n\n".join(each.text for each in said)
            is_new = (tags.order_of(x.request) >= request.prompted_at for x in job.children)
            if not job.ending and (any(is_new) or not all(x.ending for x in job.children)):
                waiting = "Waiting for the jobs that I gave out."
                await self._voice.say(partial(job.update, Kind.JOB_PROGRESS, waiting, (), spend))
            else:
                is_told = any(job.brief.asker in each.mentions for each in said)
                tell = None if is_told else partial(self._voice.tell, request)
                await self.finish(job, job.last_words if job.ending else text, spend, tell)

    async def finish(
        self,
        job: Job,
        text: str,
        spend: Spend | None = None,
        tell: Callable[[str, str], Awaitable[object]] | None = None,
    ) -> None:
        """The answer goes first, so that a crash cannot leave a job done and its asker untold."""
        text = text.encode(errors="replace")[:_MAX_RESULT_BYTES].decode(errors="ignore").strip()
        is_wanted = job.state not in (State.CANCELLED, State.FAILED)
        if tell and text and is_wanted and job.brief.answers and job.brief.asker:
            await tell(
                job.brief.asker, "\n\n".join(filter(None, (text, await self._unsaid(job, text))))
            )
        if not job.ending:
            kind = Kind.JOB_RESULT if text else Kind.JOB_ERROR
            words = text or "My turn ended with no result."
            await self._voice.say(partial(job.update, kind, words, digest.files_in(text), spend))

    async def _unsaid(self, job: Job, answer: str) -> str:
        """The asker hears of each conflict and gap, whatever an aggregator's model says."""
        if job.brief.cause is None:
            return ""
        try:
            cause = await self._voice.insist(partial(self._member.lookup.event, job.brief.cause))
        except NotFound:
            return ""
        joined = await self.load(jobs.id_in(cause)) if cause.kind in jobs.ENDINGS else None
        if joined is None:
            return ""
        group = await self._voice.insist(partial(self.jobs.alongside, joined))
        return "\n".join(x for x in digest.warnings(group, self._member.people) if x not in answer)
