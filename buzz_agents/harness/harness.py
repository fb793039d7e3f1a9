"""The parts of a harness, put together: events go in through `EventHandler`, and turns come out."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from buzz_agents.harness.acp import processes
from buzz_agents.harness.acp.pool import Pool
from buzz_agents.harness.approvals.broker import Approvals
from buzz_agents.harness.config.settings import HarnessConfig
from buzz_agents.harness.events.commands import Commands
from buzz_agents.harness.events.handler import EventHandler
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.marks import Marks
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.outcomes import Outcomes
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling import idleness
from buzz_agents.harness.scheduling.dispatcher import Dispatcher, Route
from buzz_agents.harness.scheduling.timers import Timers
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import Term
from buzz_agents.harness.turn.core_memory import Recall
from buzz_agents.harness.turn.runner import Turns
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused, StorageError
from buzz_core.protocol import tags
from buzz_core.protocol.agents import QUEUED

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 8
_NO_DISK = (
    "I cannot write to my disk, which may be full, so I am stopping. I will take this up when my "
    "owner has made room and started me again."
)


class Harness:
    def __init__(
        self,
        settings: HarnessConfig,
        member: LiveClient,
        ledger: Ledger,
        keeper: CheckpointSync,
        term: Term,
        started: tags.Order,
    ) -> None:
        self.shut_down_by_owner = False
        self._settings, self._member, self._keeper = settings, member, keeper
        self._term = term
        self._is_leaving_idle = False
        self._is_over = False
        self._tasks: set[asyncio.Task[object]] = set()
        self._ending: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        voice = Publisher(member, term, keeper.dated_ahead)
        approvals = Approvals(settings, member, voice, self._spawn)
        parts = (Pool(settings, ledger), voice, approvals, Observer(settings, member, voice, term))
        recall = Recall(settings, member.http)
        self._turns = Turns(settings, member, ledger, *parts, recall, self._spawn, term)
        self._outcomes = Outcomes(settings, ledger, voice, Marks(member, voice, ledger))
        self._delegation = Delegation(member, ledger, voice)
        self._dispatcher = Dispatcher(self._turns, self._outcomes, self._delegation, self._router())
        commands = Commands(self._turns, self._outcomes, self._dispatcher, self._shut_down)
        self._arrivals = EventHandler(
            self._turns,
            self._outcomes,
            self._delegation,
            self._dispatcher,
            commands,
            keeper,
            started,
        )

    async def run(self) -> None:
        arrivals, sweeper = self._arrivals, self._arrivals.sweeper
        timers = Timers(self._turns, self._dispatcher, self._delegation)
        self._member.state.listen(arrivals.notices.put_nowait)
        self._term.on_standbys.append(self._dispatcher.report)
        listening = [
            self._job(arrivals.listen()),
            self._job(sweeper.run()),
            self._job(timers.run(self._leave_idle)),
            self._job(self._delegation.keep_alive(self._dispatcher.held)),
            self._job(self._keeper.run(sweeper.caught_up)),
            self._job(processes.reap_orphans()),
        ]
        speaking = [
            self._job(job) for job in (self._outcomes.marks.run(), self._turns.observer.run())
        ]
        self._turns.observer.tell("harness_started", {})
        self._spawn(self._turns.approvals.withdraw_leftovers())
        self._dispatcher.dispatch()
        try:
            await self._ending
        except StorageError:
            self._spawn(self._outcomes.explain(self._dispatcher.held(), _NO_DISK, None))
            raise
        finally:
            for job in listening:
                job.cancel()
            await (self._step_down() if self._term.lost.is_set() else self._wind_down())
            for job in (*speaking, *self._tasks):
                job.cancel()
            self._is_over = True

    def stop(self) -> None:
        if not self._ending.done():
            self._ending.set_result(None)

    def _router(self) -> Route | None:
        if self._settings.route_team is None:
            return None
        from buzz_agents.harness.jobs.routing import Routing  # Late: few agents are routers.

        return Routing(self._settings.route_team, self._turns, self._delegation).handle

    def _shut_down(self) -> None:
        self.shut_down_by_owner = True
        self.stop()

    def _leave_idle(self) -> None:
        self._is_leaving_idle = True
        self.stop()

    async def _step_down(self) -> None:
        """Another harness may be answering, so this one ends its runtimes and says nothing."""
        self._dispatcher.close()
        await self._turns.pool.stop(even_if_busy=True)

    async def _wind_down(self) -> None:
        """A turn that is cut short stays open in the ledger, so the next start takes it up."""
        self._outcomes.marks.set(self._dispatcher.close(), QUEUED)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while self._tasks:
                    await asyncio.wait(self._tasks)
                await self._outcomes.marks.is_done.wait()
        settings = self._settings
        try:
            if self._is_leaving_idle and settings.owner:
                seconds = settings.exit_after_inactivity
                await idleness.say_goodbye(self._member, settings.owner, seconds)
            await self._keeper.flush()
        finally:
            await self._turns.pool.stop(even_if_busy=True)

    def _job(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        """A part that fails ends the harness. Limping on would leave mentions unanswered."""

        def ended(task: asyncio.Task[object]) -> None:
            failure = None if task.cancelled() else task.exception()
            if isinstance(failure, Refused):
                log.warning("%s", failure)
            elif failure and not self._ending.done():
                self._ending.set_exception(failure)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        return task

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.add(task := self._job(work))
        task.add_done_callback(self._tasks.discard)
        if self._is_over:  # The clean-up of a cancelled turn must not outlive its term.
            task.get_loop().call_soon(task.cancel)
