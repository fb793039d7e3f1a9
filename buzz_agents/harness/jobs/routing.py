"""A router's turn. It needs no model: it scores its team, gives out jobs, and passes results on."""

from collections.abc import Sequence
from dataclasses import replace

from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.turn.runner import Turns
from buzz_core.errors import Refused
from buzz_core.personas.model import AGGREGATOR, Persona
from buzz_core.personas.routing.router import Router
from buzz_core.protocol import agents
from buzz_core.protocol.jobs import MAX_CHILDREN, Job, JobRequest, JobState
from buzz_core.protocol.kinds import FORUM_KINDS, JOB_UPDATE_KINDS
from buzz_core.protocol.messages import Message, RequestStatus
from buzz_core.text import one_line

_JOIN = "Join these results into one answer. Say what conflicts, and what is missing."


class Routing:
    def __init__(self, team: Sequence[Persona], turns: Turns, delegation: Delegation) -> None:
        self._team, self._delegation = team, delegation
        self._member, self._voice, self._ledger = turns.member, turns.voice, turns.ledger
        self._settings = turns.settings
        self._router: tuple[list[Persona], Router] | None = None

    async def handle(self, request: AgentRequest) -> None:
        await (self._pass_on if request.event.kind in JOB_UPDATE_KINDS else self._route)(request)

    async def _route(self, request: AgentRequest) -> None:
        keys = self._present(request.channel)
        team = [each for each in self._team if each.id in keys]
        if self._router is None or self._router[0] != team:
            self._router = (team, Router(team))
        task = agents.after_mentions(request.text, [self._member.state.people[self._member.me]])
        files = Message.parse(request.event).files
        route = self._router[1].route(task, [each.name for each in files])
        if not route.handoffs:
            why = route.question if team else "None of my team is in this channel. Add them."
            await self._voice.notice(request, why, RequestStatus.REFUSED if request.job else None)
            return
        handoffs, lines = route.handoffs[:MAX_CHILDREN], [route.verdict]
        for each in handoffs:
            reason = one_line(each.fit.why, 300)
            part = f"\n\nOthers have the rest of this. Your part is what touches: {reason}"
            brief = replace(
                self._brief(
                    request, keys[each.to.id], (task or request.text) + part * bool(handoffs[1:])
                ),
                asker=None if request.job else request.author,
                answers=not handoffs[1:],
            )
            try:
                await self._give(request, brief)
            except Refused as refusal:
                if not handoffs[1:]:
                    raise
                reason = f"could not be given its part. {refusal}"
            lines.append(f"- {each.to.name}: {reason}")
        await self._voice.notice(request, "\n".join(lines))
        self._ledger.leave_thread(request.root)  # What is said there next is for those at work.

    async def _pass_on(self, request: AgentRequest) -> None:
        group = await self._delegation.group_of(request.event)
        if not group:
            return
        keys, asker = self._present(request.channel), group[0].brief.asker
        joiner = next(
            (keys[x.id] for x in self._team if x.role == AGGREGATOR and x.id in keys), None
        )
        if joiner and group[1:] and any(job.state is JobState.DONE for job in group):
            brief = self._brief(request, joiner, f"{_JOIN}\n\n{request.text}")
            await self._give(request, replace(brief, asker=asker, answers=True))
            return
        is_answered = not group[1:] and group[0].state is JobState.DONE
        # The results that a failed aggregator was given are in its task.
        unjoined = [
            x.brief.task.removeprefix(_JOIN).strip() for x in group if x.brief.assignee == joiner
        ]
        text = group[0].final_text if is_answered else "\n\n".join([*unjoined, request.text])
        if request.job:
            await self._delegation.finish(request, Job(request.job), text)
        elif asker and not (is_answered and group[0].brief.answers):
            await self._voice.tell(request, asker, text)

    def _brief(self, request: AgentRequest, assignee: str, task: str) -> JobRequest:
        return JobRequest(
            channel=request.channel,
            assignee=assignee,
            task=task,
            thread=request.place if request.is_delegated else request.root,
            parent=request.job.id if request.job else None,
            timeout=self._settings.job_timeout,
            cause=request.id,
        )

    async def _give(self, request: AgentRequest, brief: JobRequest) -> None:
        """Once, though the router crashed halfway or the relay's answer was lost."""
        jobs, name = self._delegation.jobs, self._member.state.people[brief.assignee].name

        async def unless_given() -> None:
            known = await jobs.under(brief.channel, brief.parent or brief.thread or request.id)
            given = {(x.requester, x.brief.cause, x.brief.assignee) for x in known.values()}
            if (self._member.me, brief.cause, brief.assignee) not in given:
                await jobs.give(brief, name, in_forum=request.event.kind in FORUM_KINDS)

        await self._voice.insist(unless_given)

    def _present(self, channel: str) -> dict[str, str]:
        """Return keys by id. Only the owner's own agents count, so nobody can take a name."""
        roster = self._member.state.members_of(self._member.state.conversations[channel])
        keys = {x.given_name.casefold(): x.key for x in roster if x.owner == self._settings.owner}
        return {x.id: keys[x.name.casefold()] for x in self._team if x.name.casefold() in keys}
