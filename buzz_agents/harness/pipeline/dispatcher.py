"""Do the scheduler's I/O: give it the time and the state of things, and carry out its commands."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from datetime import date

from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.reader import ChannelReader
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.moderation_wait import ModerationWait
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.outcomes import OutcomePublisher
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.status_reactions import StatusReactions
from buzz_agents.harness.pipeline.turns import RunningTurns
from buzz_agents.harness.scheduling import commands
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.scheduling.scheduler import Scheduler, SchedulerInputs
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.post_tags import RequestTagger
from buzz_agents.harness.tasks.service import TaskService
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import StorageError
from buzz_core.protocol.agents.observer import HarnessReport


@dataclass(kw_only=True)
class TurnDispatcher:
    config: HarnessConfig
    state: RelayState
    ledger: Ledger
    scheduler: Scheduler
    turns: RunningTurns
    reader: ChannelReader
    approvals: ApprovalBroker
    sessions: SessionManager
    publisher: Publisher
    reactions: StatusReactions
    observer: Observer
    outcomes: OutcomePublisher
    moderation: ModerationWait
    post_tags: RequestTagger
    delegation: Delegation
    task_service: TaskService
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None

    def submit(self, request: AgentRequest) -> None:
        self.scheduler.submit(request, self._inputs())
        self.schedule()

    def schedule(self) -> None:
        """Call after telling the scheduler anything. It starts the turns that are now due."""
        self.carry_out_commands()  # First, since a request must be stored before it gets a turn.
        inputs = self._inputs()
        self.scheduler.dispatch(inputs)
        self.carry_out_commands()
        if self._timer:
            self._timer.cancel()
        if (due := self.scheduler.next_due(inputs.now)) is not None:
            delay = due - inputs.now
            self._timer = asyncio.get_running_loop().call_later(delay, self.schedule)
        self.delegation.wake()
        self.task_service.reporter.follow_scheduler()
        self.report()

    async def run_heartbeats(self) -> None:
        while self.config.settings.heartbeat_interval and self.config.owner:
            await asyncio.sleep(self.config.settings.heartbeat_interval)
            self.scheduler.heartbeat(self._inputs())
            self.schedule()

    def _inputs(self) -> SchedulerInputs:
        is_cut_off = self.state.offline_reason or self.moderation.reason
        return SchedulerInputs(
            now=time.time(),
            spent_today=self.ledger.spent_on(date.today()),
            is_online=self.approvals.answers.has_read and not is_cut_off,
            is_held=self._is_held,
        )

    def _is_held(self, channel: str) -> bool:
        is_closed = not self.state.is_in(channel) or self.state.is_archived(channel)
        return is_closed or channel in self.reader.behind

    def carry_out_commands(self) -> None:
        """A full disk must not lose the other commands: the scheduler takes them as done."""
        failure = None
        for command in self.scheduler.take_commands():
            try:
                self._carry_out(command)
            except StorageError as error:
                failure = error
        if failure:
            raise failure

    def _carry_out(self, command: commands.SchedulerCommand) -> None:
        match command:
            case commands.SaveRequests(requests):
                self.ledger.save_requests(requests)
            case commands.SaveChain(channel, length):
                self.ledger.save_chain(channel, length)
            case commands.SetReaction(requests, emoji):
                self.reactions.set(requests, emoji)
            case commands.PostNotice(requests, notice):
                self.background_tasks.spawn(
                    self.publisher.notify(requests, notice.text, notice.status)
                )
            case commands.StartTurn(scheduled):
                self.turns.start(scheduled)
            case commands.SteerTurn(scheduled, request):
                self.background_tasks.spawn(self.turns.steer(self.turns.active[scheduled], request))
            case commands.CancelTurn(scheduled):
                self.turns.active[scheduled].cancel()
            case commands.EndRequests(requests, notice):
                self.approvals.forget(requests)
                self.post_tags.note_closed(requests)
                self.outcomes.end(requests, notice)
                self.task_service.reporter.note_end(requests, notice)
            case commands.WithdrawRequest(request):
                self.approvals.forget([request])
                self.outcomes.end([request], None)
                self.sessions.erase(request)

    def report(self) -> None:
        waiting = [x for x in self.scheduler.waiting if x.state is not RequestState.ASKING]
        report = HarnessReport(
            working_since={turn.key.channel: turn.began[0] for turn in self.turns.active.values()},
            waiting=dict(Counter(request.channel for request in waiting)),
            paused=sorted({x.channel for x in waiting if x.state is RequestState.PAUSED}),
            timed_out=self.moderation.reason,
        )
        self.observer.report(report)
