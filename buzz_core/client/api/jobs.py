"""Assign, read and update jobs over HTTP."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from buzz_core.batches import batched
from buzz_core.client import signer_link
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import Event
from buzz_core.protocol import relay_info, tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import DEFAULT_TIMEOUT_SECONDS, MAX_DEPTH, Job, JobRequest
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.compose import compose
from buzz_core.protocol.kinds import FORUM_KINDS, JOB_KINDS, Kind
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line

_IDS_PER_QUERY = 100


@dataclass(frozen=True)
class AssignedJob:
    id: str
    is_job: bool
    """On a relay without jobs it is a message that mentions the assignee."""


@dataclass(frozen=True)
class JobApi:
    queries: Queries

    async def get(self, id_: str) -> Job:
        """Return a job with its updates and descendants."""
        request = await self.queries.event(id_)
        if request.kind != Kind.JOB_REQUEST:
            raise NotFound("That event is no job. `buzz jobs list` shows their ids.")
        return (await self._with_descendants([request]))[request.id]

    async def assigned_by(self, requester: str, id_: str) -> Job | None:
        """Return the job only if `requester` assigned it."""
        request = await self.queries.event(id_)
        is_theirs = (request.kind, request.pubkey) == (Kind.JOB_REQUEST, requester)
        return (await self._with_descendants([request]))[request.id] if is_theirs else None

    async def newest(self, channel: str, limit: int) -> list[Job]:
        """Return the trees that hold the newest requests, oldest first."""
        requests = await self.queries.newest(jobs.requests(channel, limit))
        return jobs.roots_of(await self._with_descendants(requests))

    async def under(self, channel: str, id_: str) -> dict[str, Job]:
        """Return the jobs of a thread, or the children of a job, with their descendants."""
        wanted = replace(jobs.events_under(channel, [id_]), kinds=[Kind.JOB_REQUEST])
        return await self._with_descendants(await self.queries.http.query_all(wanted))

    async def with_siblings(self, job: Job) -> list[Job]:
        """Return a job with the others that its requester assigned for the same purpose.

        Their endings become a prompt, so text from the relay or a third party is dropped.
        """
        anchor = job.details.parent or job.details.thread
        found = await self.under(job.details.channel, anchor) if anchor else {}
        group = [each for each in found.values() if each.purpose == job.purpose] or [job]
        attestation = self.queries.http.identity.attestation
        for top in group:
            for _, each in top.walk():
                each.drop_unsigned_text(attestation.owner if attestation else None)
        return group

    async def assign(
        self, to: str, task: str, *, channel: str | None, within: str | None, timeout: int | None
    ) -> AssignedJob:
        """`within` is the job that this is part of, or a message in whose thread it belongs.

        In an agent's turn, the default is what that turn is for.
        """
        http = self.queries.http
        if http.identity.signer and not (within or channel):
            within = await http.post(signer_link.WITHIN_PATH, b"{}", str)
        above = await self.queries.event(within) if within else None
        if above and above.kind in JOB_KINDS - {Kind.JOB_REQUEST}:
            raise InvalidInput("That is an update of a job. Give the job's own id.")
        place = tags.channel_of(above) if above else None
        if channel:
            place = await self.queries.channel_id(channel)
        if not place:
            raise InvalidInput("Name a channel, or the job or message that this belongs to.")
        roster = await self.queries.members(place)
        key = await self._key_of(to, roster)
        who = (await self.queries.people([key]))[key]
        if key not in roster:
            raise InvalidInput(f"{who.name} is not in this channel. Add them first.")
        is_agent = who.owner or roster[key] is Role.BOT
        if timeout is None:
            timeout = DEFAULT_TIMEOUT_SECONDS if is_agent else 0
        details = JobRequest(channel=place, assignee=key, task=task, timeout=timeout)
        if above and above.kind == Kind.JOB_REQUEST:
            details = replace(details, parent=above.id, thread=JobRequest.parse(above).thread)
        elif above:
            details = replace(details, thread=Thread.answering(above).root)
        return await self.create(
            details, who.name, in_forum=bool(above and above.kind in FORUM_KINDS)
        )

    async def create(
        self, details: JobRequest, name: str, *, in_forum: bool = False
    ) -> AssignedJob:
        http = self.queries.http
        thread = Thread.under(details.thread) if details.thread else None
        details.template()  # Nothing is posted for a task that would be refused.
        if not (await http.info()).supports(relay_info.JOBS):
            mention = compose(
                await self.queries.channel(details.channel),
                self.queries.me,
                f"@{name} {details.task}",
                thread=thread,
                parent_kind=Kind.FORUM_POST if in_forum else None,
                mention=[details.assignee],
            )
            return AssignedJob((await http.publish(mention.template())).event_id, is_job=False)
        if not (details.thread or details.parent):
            # It needs a thread to be seen in. As a notice, this wakes nobody.
            text = f"A job for {name}: {one_line(details.task)}"
            channel = await self.queries.channel(details.channel)
            heading = messages.as_notice(compose(channel, self.queries.me, text).template())
            details = replace(details, thread=(await http.publish(heading)).event_id)
        return AssignedJob((await http.publish(details.template())).event_id, is_job=True)

    async def update(self, id_: str, kind: Kind, text: str = "", files: Sequence[str] = ()) -> str:
        job = await self.get(id_)
        return (await self.queries.http.publish(job.update(kind, text, files))).event_id

    async def _key_of(self, name: str, roster: Collection[str]) -> str:
        """A spec knows its teammates by id, so `form-builder` also finds Form Builder."""
        try:
            return await self.queries.key_of(name, roster)
        except NotFound:
            return await self.queries.key_of(name.replace("-", " "), roster)

    async def _with_descendants(self, requests: Sequence[Event]) -> dict[str, Job]:
        events = set(requests)
        level = list(requests)
        for _ in range(MAX_DEPTH):
            below: set[Event] = set()
            for batch in batched(level, _IDS_PER_QUERY):
                ids = [each.id for each in batch]
                wanted = jobs.events_under(tags.channel_of(level[0]) or "", ids)
                below.update(await self.queries.http.query_all(wanted))
            level = [each for each in below - events if each.kind == Kind.JOB_REQUEST]
            events |= below
        return jobs.build_trees(events)
