"""Give each waiting request a turn: one at a time in a channel, within the pool and the limits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from buzz_agents.harness.config.settings import Handling
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.outcomes import Outcomes
from buzz_agents.harness.scheduling import budget
from buzz_agents.harness.scheduling.queue import MAX_PER_CHANNEL, Queue
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.turn.runner import HEARTBEAT, Turn, Turns
from buzz_core.errors import BuzzError, StorageError
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import QUEUED, WORKING
from buzz_core.protocol.messages import RequestStatus
from buzz_core.protocol.observer import HarnessReport

log = logging.getLogger(__name__)

Route = Callable[[AgentRequest], Awaitable[None]]


@dataclass
class _Running:
    turn: Turn
    work: asyncio.Task[str] | None = None
    steering: list[AgentRequest] = field(default_factory=list)
    """Offered to the turn, and not yet taken or turned down."""
    is_stopped: bool = False
    """Whether its requests have been taken from it, to be dropped or queued again."""
    is_over: asyncio.Event = field(default_factory=asyncio.Event)


class Dispatcher:
    def __init__(
        self, turns: Turns, outcomes: Outcomes, delegation: Delegation, route: Route | None
    ) -> None:
        """A router has `route` take each request, in place of a model."""
        self._turns, self._outcomes = turns, outcomes
        self._delegation, self._route = delegation, route
        self._settings, self._ledger, self._member = turns.settings, turns.ledger, turns.member
        self._queue = Queue()
        self._running: dict[str, _Running] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._is_closing = False
        self.last_active = time.monotonic()
        self.behind = {each.id for each in self._member.state.joined()}
        """The channels with a gap to fill, in which a request may have been edited or deleted."""
        self._wait(self._ledger.open_requests())

    @property
    def is_idle(self) -> bool:
        return not self._running and all(
            x.standing is RequestStatus.PAUSED for x in self._queue.waiting
        )

    def held(self) -> list[AgentRequest]:
        running = (
            x for each in self._running.values() if not each.is_stopped for x in each.turn.batch
        )
        return [*running, *self._queue.waiting]

    async def turn_over(self, made: Event) -> None:
        """Wait for the turn that may have made this event, if it is still running."""
        running = self._running.get(tags.channel_of(made) or "")
        if running and running.turn.began <= tags.order_of(made):
            await running.is_over.wait()

    def drop_job(self, id_: str | None) -> list[AgentRequest]:
        def is_its(request: AgentRequest) -> bool:
            return request.job is not None and request.job.id == id_

        places = [x for x, each in self._running.items() if any(map(is_its, each.turn.batch))]
        stopped = [x for place in places for x in self.stop_turn(place)]
        return [*stopped, *self.take_waiting(is_its)]

    def submit(self, request: AgentRequest) -> None:
        try:
            self._ledger.keep([request])
        except StorageError:
            self._queue.add([request])  # The harness ends now, and tells all that it holds why.
            raise
        running, handling = self._running.get(request.channel), self._settings.handling
        if request.job:
            self._delegation.note_job()
        if self._route or (running and any(each.is_delegated for each in running.turn.batch)):
            handling = Handling.QUEUE
        if self._queue.lengths()[request.channel] >= MAX_PER_CHANNEL:
            self._end(
                [request],
                f"{MAX_PER_CHANNEL} requests wait here already. Ask later.",
                RequestStatus.REFUSED,
            )
        elif running and (why := self._why_exhausted()):  # The last turn of the day goes on.
            self._end([request], why, RequestStatus.SPENT)
        elif running and self._settings.dedup == "drop":
            self._end(
                [request],
                "I am busy here, and set to take nothing meanwhile.",
                RequestStatus.REFUSED,
            )
        elif running and handling is Handling.STEER and self._can_steer(running, request):
            running.steering.append(request)
            self._turns.spawn(self._steer(running, request))
        else:
            may_interrupt = handling is Handling.INTERRUPT or (
                handling is Handling.OWNER_INTERRUPT and request.author == self._settings.owner
            )
            if running and may_interrupt and request.is_owed_words:
                self._interrupt(running, request)
            self._wait([request])
        self.dispatch()

    def dispatch(self) -> None:
        now = time.time()
        held = {*self.behind, *filter(self._is_archived, self._queue.lengths())}
        while self._has_room and (batch := self._queue.next_batch({*held, *self._running}, now)):
            self._begin(batch)
        if self._timer:
            self._timer.cancel()
        if (due := self._queue.next_due(now)) is not None:
            self._timer = asyncio.get_running_loop().call_later(due - now, self.dispatch)
        self.report()

    def report(self) -> None:
        working = {place: each.turn.began[0] for place, each in self._running.items()}
        paused = {x.channel for x in self._queue.waiting if x.standing is RequestStatus.PAUSED}
        self._turns.observer.report(
            HarnessReport(working, dict(self._queue.lengths()), sorted(paused))
        )

    def beat(self) -> None:
        """A heartbeat gives way to requests, and is skipped rather than queued."""
        self.dispatch()
        if self._has_room and HEARTBEAT not in self._running and not self._why_exhausted():
            self._start(Turn(None, [], self._turns.pool.lend(HEARTBEAT)))

    def stop_turn(self, channel: str) -> list[AgentRequest]:
        """End a channel's turn, if it has one, and return the requests that it held."""
        running = self._running.get(channel)
        if running is None or running.is_stopped:
            return []
        running.is_stopped = True
        if running.work:
            running.work.cancel()
        offered, running.steering = running.steering, []
        return [*running.turn.batch, *offered]

    def clear(self, channel: str) -> list[AgentRequest]:
        """End a channel's turn, empty its queue, and return the requests of both."""
        return self.stop_turn(channel) + self.take_waiting(lambda x: x.channel == channel)

    def take_waiting(self, wanted: Callable[[AgentRequest], bool]) -> list[AgentRequest]:
        taken = self._queue.take(wanted)
        self.report()
        return taken

    def amend(self, target: str, author: str, text: str) -> None:
        for request in self._queue.waiting:
            if (request.id, request.author) == (target, author):
                request.text = text
                self._ledger.keep([request])

    def resume(self, channel: str, *, hurry: bool = False) -> bool:
        """Count a chain afresh. Say whether anything was paused or, with `hurry`, delayed."""
        self._ledger.note(channel, agent_turns=0)
        held = self._queue.take(
            lambda x: (
                x.channel == channel
                and (x.standing is RequestStatus.PAUSED or (hurry and x.delays > 0))
            )
        )
        for request in held:
            request.standing, request.not_before = None, 0
        self._wait(held)
        self.dispatch()
        return bool(held)

    def close(self) -> list[AgentRequest]:
        """End every turn, and return their requests, which stay open in the ledger."""
        self._is_closing = True
        return [each for channel in list(self._running) for each in self.stop_turn(channel)]

    @property
    def _has_room(self) -> bool:
        return self._turns.pool.has_room and not (
            self._is_closing or self._member.state.offline_reason
        )

    def _is_archived(self, channel: str) -> bool:
        conversation = self._member.state.conversations.get(channel)
        return conversation is not None and conversation.channel.archived

    def _why_exhausted(self) -> str | None:
        return budget.why_exhausted(self._settings.budget, self._ledger.spent_on(date.today()))

    def _wait(self, requests: list[AgentRequest]) -> None:
        if requests:
            self._queue.add(requests)
            self._outcomes.marks.set(requests, QUEUED)
            self._ledger.keep(requests)

    def _end(self, requests: list[AgentRequest], why: str, standing: RequestStatus) -> None:
        self._turns.spawn(self._outcomes.end(requests, why, standing))

    def _begin(self, batch: list[AgentRequest]) -> None:
        channel = batch[0].channel
        conversation = self._member.state.conversations.get(channel)
        if conversation is None or not self._member.state.is_member(conversation):
            self._outcomes.settle(batch)
        elif why := self._why_exhausted():
            self._end(batch, why, RequestStatus.SPENT)
        elif self._count_turn(batch):
            self._start(Turn(conversation.channel, batch, self._turns.pool.lend(channel)))
        else:
            self._pause(batch)

    def _count_turn(self, batch: list[AgentRequest]) -> bool:
        """Count a new turn with no person in it, and say whether it is within the limit."""
        if any(each.is_from_person for each in batch) or batch[0].prompted_at:
            return True
        channel = batch[0].channel
        if (turns := self._ledger.notes(channel).agent_turns) >= self._settings.max_agent_turns:
            return False
        self._ledger.note(channel, agent_turns=turns + 1, last_turn_at=tags.next_timestamp())
        return True

    def _pause(self, batch: list[AgentRequest]) -> None:
        is_known = any(x.channel == batch[0].channel and x.standing for x in self._queue.waiting)
        for request in batch:
            request.standing = RequestStatus.PAUSED
        self._wait(batch)
        if not is_known:
            why = (
                f"I have paused after {self._settings.max_agent_turns} turns with no person in "
                "them. Write to me in this channel, or have my owner say `!resume`, and I go on."
            )
            self._turns.spawn(self._turns.voice.notice(batch[-1], why, RequestStatus.PAUSED))

    def _start(self, turn: Turn) -> None:
        running = self._running[turn.place] = _Running(turn)
        self._outcomes.marks.set(turn.batch, WORKING)
        self._turns.spawn(self._see_through(running))

    async def _see_through(self, running: _Running) -> None:
        turn = running.turn
        try:
            again = await self._attempt(running)
            if not running.is_stopped:
                self._wait(again)
        finally:
            del self._running[turn.place]
            running.is_over.set()
            turn.slot.is_busy = False
            if turn.channel:
                self.last_active = time.monotonic()
        self.dispatch()

    async def _attempt(self, running: _Running) -> list[AgentRequest]:
        turn, outcomes = running.turn, self._outcomes
        if any(each.prompted_at for each in turn.batch):
            turn.batch = await outcomes.still_unanswered(turn.batch)
        if running.is_stopped or (turn.channel and not turn.batch):
            return []
        work = running.work = asyncio.create_task(self._work(turn))
        await asyncio.wait([work])
        failure = None if work.cancelled() else work.exception()
        if running.is_stopped or not turn.batch:
            return []
        if self._is_archived(turn.place):  # Nothing can be posted there until it is reopened.
            return turn.batch
        if failure is None and (self._route or turn.batch[0].is_delegated):
            outcomes.settle(turn.batch)
            return []
        if failure is None:
            return await outcomes.after_success(turn.batch, work.result(), turn.began)
        if isinstance(failure, StorageError):  # Its words name paths, which are not for a channel.
            log.error("%s", failure)
            failure = BuzzError("I cannot write to my disk, which may be full.")
        elif not isinstance(failure, BuzzError):
            log.error("A turn crashed", exc_info=failure)
            failure = BuzzError("something went wrong on my machine; my log says what.")
        return await outcomes.after_failure(turn.batch, failure)

    async def _work(self, turn: Turn) -> str:
        await self._turns.term.confirmed()
        for request in turn.batch:
            await self._delegation.accept(request)
            if self._route:
                await self._route(request)
            elif request.is_delegated:
                take = partial(self._turns.take, turn)
                await self._delegation.see_through(request, take, lambda: turn.spend)
                return ""
        return "" if self._route else await self._turns.take(turn)

    def _can_steer(self, running: _Running, request: AgentRequest) -> bool:
        """Threads do not mix, and no agent's message cuts into a turn."""
        places = {each.answer_thread for each in running.turn.batch}
        is_open = running.turn.is_prompting and not running.is_stopped
        return (
            is_open
            and request.channel not in self.behind
            and request.is_owed_words
            and places == {request.answer_thread}
        )

    async def _steer(self, running: _Running, request: AgentRequest) -> None:
        turn = running.turn
        if request not in running.steering:
            return
        request.prompted_at = tags.next_timestamp()
        self._ledger.keep([request])
        was_taken = await self._turns.steer(turn, request)
        if request not in running.steering:  # The turn was stopped meanwhile, and this with it.
            return
        running.steering.remove(request)
        if was_taken:
            if turn.is_prompting and not running.is_stopped:
                turn.batch.append(request)
                self._outcomes.marks.set([request], WORKING)
                return
            request.was_interrupted = True  # The turn ended meanwhile, and may have answered it.
        else:
            request.prompted_at = None
            if turn.is_prompting and not running.is_stopped:
                self._interrupt(running, request)
        self._wait([request])
        self.dispatch()

    def _interrupt(self, running: _Running, newer: AgentRequest) -> None:
        if running.work and running.work.done():
            return  # It is only posting its outcome.
        batch = self.stop_turn(newer.channel)
        merged = [each for each in batch if each.answer_thread == newer.answer_thread]
        for request in merged:
            request.was_interrupted = True
        self._wait(merged)
        others = [each for each in batch if each not in merged]
        self._end(
            others,
            "I dropped this for a newer request. Ask again if it still matters.",
            RequestStatus.CANCELLED,
        )
