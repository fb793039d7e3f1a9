"""Run a turn, then publish its outcome: the closing text, or why there is no answer."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from buzz_agents.harness import message_dates
from buzz_agents.harness.acp.failures import CutShort
from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.idle import IdleMonitor
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.moderation_wait import ModerationWait
from buzz_agents.harness.output.outcomes import OutcomePublisher, describe_failure
from buzz_agents.harness.output.publisher import ClosingAnswer
from buzz_agents.harness.scheduling.commands import ScheduledTurn, TurnState
from buzz_agents.harness.scheduling.request import HEARTBEAT, AgentRequest, RequestState
from buzz_agents.harness.scheduling.scheduler import Scheduler, TurnResult
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks.service import TaskService
from buzz_agents.harness.turn.active_turn import ActiveTurn
from buzz_agents.harness.turn.progress import TurnProgress
from buzz_agents.harness.turn.runner import TurnRunner
from buzz_core.client.state.relay_state import RelayState
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents.usage import Spend

if TYPE_CHECKING:
    from buzz_agents.harness.jobs.routing import JobRouter


@dataclass(kw_only=True)
class RunningTurns:
    state: RelayState
    ledger: Ledger
    term: LeaseTerm
    scheduler: Scheduler
    pool: RuntimePool
    runner: TurnRunner
    progress: TurnProgress
    outcomes: OutcomePublisher
    moderation: ModerationWait
    task_service: TaskService
    delegation: Delegation
    router: "JobRouter | None"
    idle: IdleMonitor
    background_tasks: BackgroundTasks
    schedule: Callable[[], None]

    def __post_init__(self) -> None:
        self.active: dict[ScheduledTurn, ActiveTurn] = {}

    def start(self, scheduled: ScheduledTurn) -> None:
        self.active[scheduled] = self.runner.begin(scheduled, self.pool.lend(scheduled.key))
        self.background_tasks.spawn(self._run(self.active[scheduled]))

    async def _run(self, turn: ActiveTurn) -> None:
        try:
            await self._end_if_answered(turn)  # An earlier try may have got its answer out.
            work = None
            if turn.requests or turn.key == HEARTBEAT:
                work = turn.work = asyncio.create_task(self._work(turn))
                await asyncio.wait([work])
            result, cause = await self._publish_outcome(turn, work)
            await turn.spend()  # The next turn is checked against the budget.
        finally:
            self.runner.end(turn)
        del self.active[turn.scheduled]
        if turn.key != HEARTBEAT:
            self.idle.note_activity()
        self.scheduler.turn_ended(turn.scheduled, result, cause, time.time())
        self.schedule()

    async def _work(self, turn: ActiveTurn) -> bool:
        """Return whether a reply is still due. A job and a router publish their own results."""

        async def answer_job() -> ClosingAnswer:
            await self._prompt_model(turn)
            return await self.runner.answer(turn)

        try:
            await self.term.confirmed()
            if self.router:
                await self.router.handle(turn.requests)
                return False
            if turn.requests and turn.requests[0].is_delegated:
                await self.delegation.work_on(turn.requests[0], answer_job, turn.spend)
                return False
            await self._prompt_model(turn)
            return True
        finally:
            self.scheduler.turn_returned(turn.scheduled)

    async def _prompt_model(self, turn: ActiveTurn) -> None:
        async with self.progress.showing(turn), self.task_service.turns.working(turn):
            prompt = await self.runner.prepare(turn)
            self.ledger.spend(prompt.day, Spend(turns=1))  # First, so a crash is not free.
            for request in turn.requests:
                if request.approvals.is_put_aside or not request.prompted_at:
                    request.prompted_at = message_dates.next_in(request.channel)
            self.scheduler.turn_prompted(turn.scheduled)
            self.schedule()
            await self.runner.send(turn, prompt)

    async def _publish_outcome(
        self, turn: ActiveTurn, work: asyncio.Task[bool] | None
    ) -> tuple[TurnResult, str]:
        """Mark the answered requests as ended. Return the result and cause for the rest."""
        if work is None or work.cancelled():
            return TurnResult.POSTPONED, ""
        failure = work.exception()
        cannot_post = self.state.is_archived(turn.key.channel) or self.moderation.reason
        if not turn.requests or cannot_post:
            return TurnResult.POSTPONED, ""
        if failure:
            if isinstance(failure, CutShort):
                await self._end_if_answered(turn)
            # With a full disk this stops the harness. The next start would try them again, so they
            # must not be said to have failed.
            self.ledger.save_requests(turn.requests)
            return describe_failure(failure)
        answered = turn.requests
        if work.result():
            get_answer = partial(self.runner.answer, turn)
            answered = await self.outcomes.reply(turn.scheduled, get_answer, turn.posts_from)
        self.scheduler.answered(turn.scheduled, answered)
        return TurnResult.FINISHED, ""

    async def _end_if_answered(self, turn: ActiveTurn) -> None:
        if answered := await self.outcomes.answered_before_cut_short(turn.requests):
            self.scheduler.answered(turn.scheduled, answered)
            self.schedule()

    # What other parts ask of a turn while it runs.

    async def steer(self, turn: ActiveTurn, request: AgentRequest) -> None:
        if request.state is RequestState.STEERING:
            request.prompted_at = message_dates.next_in(request.channel)
            self.ledger.save_requests([request])
            was_accepted = await self.runner.steer(turn, request)
            self.scheduler.steering_answered(turn.scheduled, request, was_accepted=was_accepted)
            self.schedule()

    async def tell(self, scheduled: ScheduledTurn, text: str, with_rejection: bool) -> bool:
        is_prompting = scheduled.state is TurnState.PROMPTING and scheduled in self.active
        return is_prompting and await self.runner.tell(self.active[scheduled], text, with_rejection)

    async def wait_for_source_of(self, published: Event) -> None:
        """Wait for the turns that may have published this event."""
        for turn in list(self.active.values()):
            is_there = turn.key.channel == tags.channel_of(published)
            if is_there and turn.began <= tags.order_of(published):
                await turn.is_over.wait()
