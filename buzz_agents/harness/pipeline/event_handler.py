"""Act on each event of a channel: a request, a command, a refusal, an edit or a deletion."""

from dataclasses import dataclass

from buzz_agents.harness import message_dates
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.events.classifier import (
    Classified,
    EditedMention,
    EventClassifier,
    HumanMessage,
    JobEnding,
    MessageDeletion,
    MessageEdit,
    ReceivedCommand,
    RefusedRequest,
    UnverifiedPost,
)
from buzz_agents.harness.events.lookups import EventLookups
from buzz_agents.harness.events.owner_commands import OwnerCommands
from buzz_agents.harness.huddles.service import HuddleService
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.outcomes import OutcomePublisher
from buzz_agents.harness.pipeline.dispatcher import TurnDispatcher
from buzz_agents.harness.pipeline.turns import RunningTurns
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.scheduling.scheduler import Scheduler
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.post_tags import RequestTagger
from buzz_agents.harness.tasks import erasing
from buzz_agents.harness.tasks.job_tasks import JobTasks
from buzz_agents.harness.tasks.service import TaskService
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_agents.harness.verification.verifier import Verifier
from buzz_core.client.state.relay_state import RelayState
from buzz_core.nostr import Event
from buzz_core.protocol.agents import jobs


@dataclass(kw_only=True)
class EventHandler:
    state: RelayState
    ledger: Ledger
    checkpoint_sync: CheckpointSync
    classifier: EventClassifier
    lookups: EventLookups
    verifier: Verifier
    scheduler: Scheduler
    dispatcher: TurnDispatcher
    turns: RunningTurns
    owner_commands: OwnerCommands
    approvals: ApprovalBroker
    background: BackgroundWork
    activity: ActivityLog
    outcomes: OutcomePublisher
    post_tags: RequestTagger
    delegation: Delegation
    job_tasks: JobTasks
    task_service: TaskService
    huddles: HuddleService
    background_tasks: BackgroundTasks

    def receive(self, channel: str, event: Event, is_stale: bool) -> None:
        if event.pubkey == self.state.me:
            message_dates.note_own(channel, event)
        self.delegation.note_request(event)
        self.job_tasks.note(event)
        classified = self.classifier.classify(channel, event)
        if not is_stale:
            self.huddles.note(event, classified)
        if classified:
            self.handle(classified, is_stale)
        self.task_service.turns.other_work.note(event)  # Last, since it may have begun the task.

    def handle(self, classified: Classified, is_stale: bool = True) -> None:
        """`is_stale` is for an event from before this start, or that had to be looked up."""
        is_unhandled = self.checkpoint_sync.is_unhandled
        match classified:
            case AgentRequest() as request:
                self._submit(request)
                if self.classifier.resets_agent_turns(request.channel, request.event):
                    self.scheduler.resume(request.channel)
            case ReceivedCommand() as order if not is_stale or is_unhandled(order.request):
                self.classifier.assign_conversation(order.request, is_command=True)
                self.post_tags.note_closed([order.request])
                self.owner_commands.obey(order, is_stale=is_stale)
            case RefusedRequest(request, why) if is_unhandled(request):
                self.post_tags.note_closed([request])
                self.outcomes.refuse(request, why)
            case HumanMessage(channel):
                self.scheduler.resume(channel)
            case MessageEdit() as edit:
                self.scheduler.edit(edit.edits, edit.text)
            case MessageDeletion() as deletion:
                self.scheduler.withdraw(deletion.deletes)
                self.background.withdraw(deletion.deletes)
                self.approvals.waiting.withdraw(deletion.deletes)
                self.activity.erase(deletion.event)
                reporter = self.task_service.reporter
                self.background_tasks.spawn(
                    erasing.erase(reporter, deletion.event, deletion.owner_of)
                )
            case JobEnding(event):
                self._end_job(event)
            case UnverifiedPost() | EditedMention():
                self.lookups.start(classified, then=self.handle)
        self.dispatcher.schedule()

    def _submit(self, request: AgentRequest) -> None:
        if not self.state.is_in(request.channel) or self.classifier.was_deleted(request):
            self.ledger.mark_handled([request.id])
        elif self.checkpoint_sync.is_unhandled(request):
            self.classifier.assign_conversation(request)
            self.dispatcher.submit(request)

    # The end of a job, which may complete those that the agent gave out.

    def _end_job(self, ending: Event) -> None:
        if ending.pubkey != self.state.me:
            job_id = jobs.id_in(ending)
            self.scheduler.cancel(lambda x: x.job is not None and x.job.id == job_id)
        gather = self.delegation.gather(ending, self._submit_results, self.turns.wait_for_source_of)
        self.background_tasks.spawn(gather)

    def _submit_results(self, request: AgentRequest) -> None:
        if ending := self.verifier.job_ending(request.event, request.channel):
            request.event = ending
            self._submit(request)
