"""Verify a workflow's post against its signed definition, trigger and approvals."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from buzz_agents.harness.state.ledger import BACKDATING_SECONDS
from buzz_agents.harness.verification.proof import Claim, Proof, fetch
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.progress import CATCH_UP_SECONDS
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.agents.directory import QUEUED, WORKING
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.workflows import Workflow, WorkflowOrigin, WorkflowRun, WorkflowSource
from buzz_core.workflows import templates, trigger_fields
from buzz_core.workflows.definition import Trigger, WorkflowDefinition, WorkflowStep, if_enabled
from buzz_core.workflows.verification import CLOCK_SECONDS, RunReplay, VerificationError

WEBHOOK_TURNS_PER_HOUR = 60

_POSTS = (Kind.MESSAGE, Kind.FORUM_POST, Kind.FORUM_COMMENT)
_UNREADABLE = (
    "I cannot read its signed workflow. That is deleted, or its calls may hold tokens: then its "
    "author can open buzz-tui once, which signs a copy without them."
)
_PRIVATE_INPUTS = (
    "I cannot read the signed trigger. That is deleted, or the run was started by hand with inputs "
    "that this message does not show: then its author can start it without those."
)


@dataclass
class _Start:
    replay: RunReplay
    claims: list[Claim]
    message: Event | None = None
    """The one that set the run off, or was reacted to."""
    why_used: str = Proof.why_used
    next_at: int = 0


@dataclass(frozen=True)
class WorkflowCheck:
    client: LiveClient
    conversation: Conversation
    post: Event
    origin: WorkflowOrigin
    source: WorkflowSource
    passes_gate: Callable[[str], bool]

    async def check(self) -> Proof:
        workflow, replaced_at = await self._workflow()
        definition = if_enabled(workflow.text, workflow.channel)
        if definition is None:
            raise VerificationError("The signed workflow is disabled.")
        start = await self._start(workflow, definition.trigger)
        replay = start.replay
        began = start.replay.earliest
        if began < workflow.created_at - CLOCK_SECONDS or (replaced_at and began > replaced_at):
            raise VerificationError(
                "That version of the workflow was not in force when it was set off."
            )
        grants = await self._grants(definition)
        step = replay.advance_to(self.source.step_id, definition, grants)
        for step_id, approver in replay.unnamed_approvers.items():
            if not self.passes_gate(approver):
                raise VerificationError(
                    f"Its step {step_id} was approved by someone whom I do not answer. Its author "
                    "can name them in `from`, or my owner can let them talk to me."
                )
        is_for_me = self._is_for_me(step, workflow, replay)
        template = step.texts["message" if step.action == "request_approval" else "text"]
        text = replay.signed_text(template, self.post.content, self.source.lengths)
        here = (workflow.author, workflow.id, step.id)
        claims = [start.claims]
        for grant in grants.values():
            claims.append([(grant.id,)])
        return Proof(
            text,
            [*self._tags(step, definition, start.message, is_for_me)],
            replay.earliest,
            replay.latest,
            [[(*here, *claim) for claim in choice] for choice in claims],
            start.why_used,
            start.next_at and start.next_at + replay.latest - began,
        )

    async def _workflow(self) -> tuple[Workflow, int | None]:
        """Return the version that the run began with, and the date of a newer one."""
        id_ = self.origin.workflow_id
        version = self.source.version
        wanted = workflows.with_masked_copies(self.origin.author, id_)
        found = map(Workflow.parse, await fetch(self.client, wanted))
        current = sorted(found, key=lambda each: -each.created_at)
        if not current or current[0].id != id_:
            raise VerificationError(_UNREADABLE)
        if current[0].created_at == version:
            return current[0], None
        earlier = await self._copy(workflows.version_slot(id_, version), wanted)
        if earlier is None or (workflow := Workflow.parse(earlier)).id != id_:
            raise VerificationError(
                "The workflow has changed, and the run's version is gone. Run it again."
            )
        if workflow.created_at != version:
            raise VerificationError("That is not the version of the workflow that the run names.")
        return workflow, current[0].created_at

    async def _copy(self, slot: str, wanted: Filter) -> Event | None:
        records = await fetch(self.client, workflows.evidence_for(self.client.me, slot))
        signed = map(workflows.signed_in, records)
        return next((each for each in signed if each and wanted.matches(each)), None)

    async def _start(self, workflow: Workflow, trigger: Trigger) -> _Start:
        if not (id_ := self.source.trigger_id):
            return self._unsigned_start(workflow, trigger)
        wanted = replace(messages.by_id(id_), authors=[self.origin.set_off_by])
        event = next(iter(await fetch(self.client, wanted)), None)
        event = event or await self._copy(workflows.command_slot(id_, self.source.step_id), wanted)
        if event is None:
            raise VerificationError(_PRIVATE_INPUTS)
        if event.kind != Kind.RUN_WORKFLOW:
            return await self._event_start(event, workflow, trigger)
        is_its = (event.pubkey, workflows.subject_of(event)) == (workflow.author, workflow.id)
        if not is_its or abs(event.created_at - self.source.started_at) > BACKDATING_SECONDS:
            raise VerificationError("The signed command did not start this run.")
        inputs = workflows.inputs_in(event.content.encode())
        return _Start(self._replay(workflow, inputs, "", event.created_at), [(id_,)])

    async def _event_start(self, event: Event, workflow: Workflow, trigger: Trigger) -> _Start:
        message: Event | None = event
        if is_reaction := event.kind == Kind.REACTION:  # Only its target names a channel.
            target = messages.by_id(reactions.target_of(event) or event.id)
            message = next(iter(await fetch(self.client, target)), None)
        if message is None or tags.channel_of(message) != workflow.channel:
            raise VerificationError("The signed trigger is not in the workflow's channel.")
        fields = trigger_fields.of_event(event, workflow.channel)
        replay = self._replay(workflow, fields, message.id, event.created_at)
        is_agent = self.client.state.people[event.pubkey].owner or event.pubkey == self.client.me
        if (
            event.kind != trigger_fields.KINDS.get(trigger.on)
            or not trigger.takes_emoji(fields["emoji"])
            or (trigger.filter and not trigger.filter.holds(replay.values))
            or Message.parse(event).is_notice
            or (is_reaction and is_agent and event.content in (QUEUED, WORKING))
        ):
            raise VerificationError("The signed trigger is not one that sets this workflow off.")
        return _Start(replay, [(event.id,)], message)

    def _unsigned_start(self, workflow: Workflow, trigger: Trigger) -> _Start:
        """Nobody signs a time or a webhook's call, so their turns are counted instead."""
        at = self.source.started_at
        if trigger.on not in ("schedule", "webhook") or self.origin.set_off_by != workflow.author:
            raise VerificationError("It names no signed trigger.")
        replay = self._replay(workflow, {}, "", at)
        if trigger.on == "webhook":
            replay.is_webhook = True
            del replay.values["trigger.timestamp"]  # The caller may give one.
            why = f"A webhook starts at most {WEBHOOK_TURNS_PER_HOUR} turns of mine in an hour."
            turns: list[Claim] = [("hook", at // 3600, n) for n in range(WEBHOOK_TURNS_PER_HOUR)]
            return _Start(replay, turns, why_used=why)
        first = trigger.next_after(workflow.created_at - CLOCK_SECONDS)
        if first is None or at < first:
            raise VerificationError("Its schedule is not due yet.")
        next_at = int(trigger.next_after(at) or 0)
        period = next_at // 60 if trigger.cron else (at - workflow.created_at) // trigger.interval
        is_far_off = next_at - at > CATCH_UP_SECONDS // 2
        claim = (workflow.created_at, period)
        why = "Its schedule is not due again yet."
        return _Start(replay, [claim], why_used=why, next_at=next_at if is_far_off else 0)

    def _replay(
        self, workflow: Workflow, fields: dict[str, str], message_id: str, at: int
    ) -> RunReplay:
        by = self.origin.set_off_by
        started_at = self.source.started_at
        values = trigger_fields.values(fields, by, workflow.channel, message_id, started_at)
        return RunReplay(workflow.author, {**values}, at, at)

    async def _grants(self, definition: WorkflowDefinition) -> dict[str, Event]:
        if not any(step.action == "request_approval" for step in definition.steps):
            return {}
        wanted = workflows.one_run(self.origin.workflow_id, self.source.run_id)
        records = await fetch(self.client, replace(wanted, authors=[self.post.pubkey]))
        earlier = [step.id for step in definition.steps]
        earlier = earlier[: [*earlier, self.source.step_id].index(self.source.step_id)]
        approvals = WorkflowRun.parse(records[0]).approvals if records else ()
        asked = {each.step_id: each.approval_ref for each in approvals}
        grants = {}
        for step_id in (each for each in earlier if each in asked):
            for grant in await fetch(self.client, workflows.grants_of(asked[step_id])):
                grants[step_id] = grant
        return grants

    def _is_for_me(self, step: WorkflowStep, workflow: Workflow, replay: RunReplay) -> bool:
        """Also refuse a post that is not of the step's kind, or not where the step puts it."""
        me = self.client.me
        channel = self.conversation.channel
        kind = self.post.kind
        if step.action == "send_dm" and kind == Kind.MESSAGE:
            is_ours = set(channel.participants) == {self.post.pubkey, me}
            if is_ours and replay.member_in(step.texts["to"]) == me:
                return True
        elif step.action == "request_approval" and kind == Kind.APPROVAL_REQUESTED:
            if channel.id == workflow.channel:
                return replay.member_in(step.texts["from"]) == me
        elif step.action == "send_message" and kind in _POSTS and channel.id == workflow.channel:
            words = templates.literal_part(step.texts["text"])
            roster = self.client.state.members_of(self.conversation)
            return me in mentions.resolve(words, roster, chosen=[me])
        raise VerificationError("The signed workflow does not post it here.")

    def _tags(
        self,
        step: WorkflowStep,
        definition: WorkflowDefinition,
        message: Event | None,
        is_for_me: bool,
    ) -> tuple[tuple[str, ...], ...]:
        thread = Thread.answering(message) if message and step.in_thread else None
        if not is_for_me and self.client.me in tags.people_of(self.post):
            raise VerificationError("The signed workflow's step is not for me.")
        token = self.post.value("token") or ""
        fields = [
            *messages.thread_tags(thread if step.action == "send_message" else None),
            *([(tags.PERSON, self.client.me)] if is_for_me else []),
            *([("token", token)] if tags.is_channel_id(token) else []),
        ]
        named = messages.from_workflow(Template(self.post.kind, "", (*fields,)), definition.name)
        return self.origin.mark(named).tags
