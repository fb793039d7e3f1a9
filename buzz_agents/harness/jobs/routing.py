"""A router's turn. It starts no session: it chooses, gives out jobs, and passes results on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.jobs import digest
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.jobs.route_choice import RouteChooser
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused
from buzz_core.personas.model import AGGREGATOR, ROUTER
from buzz_core.personas.routing.team import within_reach
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.jobs import MAX_CHILDREN, Job, JobRequest, JobState
from buzz_core.protocol.chat.messages import Message, RequestStatus
from buzz_core.protocol.kinds import FORUM_KINDS, JOB_UPDATE_KINDS
from buzz_core.text import one_line

_JOIN = "Join these results into one answer. Say what conflicts, and what is missing."


@dataclass(kw_only=True)
class JobRouter:
    config: HarnessConfig
    client: LiveClient
    ledger: Ledger
    publisher: Publisher
    delegation: Delegation
    chooser: RouteChooser

    def __post_init__(self) -> None:
        self._team = self.config.route_team or []

    async def handle(self, requests: Sequence[AgentRequest]) -> None:
        for request in requests:
            if request.state is RequestState.WITHDRAWN:
                continue
            await self.delegation.accept(request)
            if request.event.kind in JOB_UPDATE_KINDS:
                await self._pass_on(request)
            else:
                await self._route(request)

    async def _route(self, request: AgentRequest) -> None:
        keys = self._team_keys(request.channel)
        present = [each for each in self._team if each.id in keys]
        team = within_reach(present, self.config.settings.delegates_to)
        task = directory.after_mentions(request.text, [self.client.state.people[self.client.me]])
        files = Message.parse(request.event).files
        route = await self.chooser.route(request, team, task, [each.name for each in files])
        if not route.handoffs:
            has_team = any(each.role != ROUTER for each in team)
            why = route.question if has_team else "None of my team is in this channel. Add them."
            await self.publisher.notice(
                request, why, RequestStatus.REFUSED if request.job else None
            )
            return
        handoffs = route.handoffs[:MAX_CHILDREN]
        is_parallel = len(handoffs) > 1
        lines = [route.verdict]
        for each in handoffs:
            reason = one_line(each.match.why, 300)
            text = task or request.text
            if is_parallel:
                part = one_line(", ".join(each.match.subjects) or reason, 300)
                text += f"\n\nOthers have the rest of this. Your part is what touches: {part}"
            spec = replace(
                self._job_request(request, keys[each.to.id], text),
                asker=None if request.job else request.author,
                answers=not is_parallel,
            )
            try:
                await self._give(request, spec)
            except Refused as refusal:
                if not is_parallel:
                    raise
                reason = f"It could not be given its part. {refusal}"
            lines.append(f"- {each.to.name}: {reason}")
        await self.publisher.notice(request, "\n".join(lines))
        self.ledger.leave_thread(request.root)  # What is said there next is for those at work.

    async def _pass_on(self, request: AgentRequest) -> None:
        group = await self.delegation.group_of(request.event)
        if not group:
            return
        keys = self._team_keys(request.channel)
        asker = group[0].details.asker
        aggregator = next(
            (keys[x.id] for x in self._team if x.role == AGGREGATOR and x.id in keys), None
        )
        if aggregator and len(group) > 1 and any(job.state is JobState.DONE for job in group):
            spec = self._job_request(request, aggregator, f"{_JOIN}\n\n{request.text}")
            await self._give(request, replace(spec, asker=asker, answers=True))
            return
        is_answered = len(group) == 1 and group[0].state is JobState.DONE
        # The results that a failed aggregator was given are in its task.
        unjoined = [
            x.details.task.removeprefix(_JOIN).strip()
            for x in group
            if x.details.assignee == aggregator
        ]
        text = group[0].final_text if is_answered else "\n\n".join([*unjoined, request.text])
        if request.job:
            await self.delegation.finish(request, Job(request.job), text)
        elif asker and not (is_answered and group[0].details.answers):
            apart = digest.separate_tasks(group, self.client.state.people)
            await self.publisher.answer_asker(request, asker, f"{text}\n\n{apart}".strip())

    def _job_request(self, request: AgentRequest, assignee: str, task: str) -> JobRequest:
        return JobRequest(
            channel=request.channel,
            assignee=assignee,
            task=task,
            thread=request.job_thread if request.is_delegated else request.root,
            parent=request.job.id if request.job else None,
            timeout=self.config.settings.job_timeout,
            cause=request.id,
        )

    async def _give(self, request: AgentRequest, spec: JobRequest) -> None:
        """Once, though the router crashed halfway or the relay's answer was lost."""
        jobs = self.delegation.lookups.api
        name = self.client.state.people[spec.assignee].name

        async def unless_given() -> None:
            known = await jobs.under(spec.channel, spec.parent or spec.thread or request.id)
            given = {(x.requester, x.details.cause, x.details.assignee) for x in known.values()}
            if (self.client.me, spec.cause, spec.assignee) not in given:
                await jobs.create(spec, name, in_forum=request.event.kind in FORUM_KINDS)

        await self.publisher.retry(unless_given)

    def _team_keys(self, channel: str) -> dict[str, str]:
        """Return keys by id. Only the owner's own agents count, so nobody can take a name."""
        roster = self.client.state.members_of(self.client.state.conversations[channel])
        keys = {x.given_name.casefold(): x.key for x in roster if x.owner == self.config.owner}
        return {x.id: keys[x.name.casefold()] for x in self._team if x.name.casefold() in keys}
