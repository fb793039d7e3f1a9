"""The approvals that wait, and what an answer does to their callers, requests and turns.

A card outlives its caller. It is stored with its request, and a decision that no caller hears is
left there as a note, for the scheduler and the next prompt.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from buzz_agents.harness.approvals import posting, words
from buzz_agents.harness.approvals.posting import CardPoster, PostedEvents
from buzz_agents.harness.approvals.words import ApprovalResult
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.sandboxing.plan import NEED_A_NEW_SANDBOX
from buzz_agents.harness.scheduling.commands import ScheduledTurn
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.scheduling.request_approvals import Card
from buzz_agents.harness.scheduling.scheduler import Matcher, Scheduler
from buzz_core.errors import StorageError
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, ApprovalStatus, Scope
from buzz_core.protocol.agents.permits import PermitKind

BUSY_HOLD_SECONDS = 60
"""How long an approval may hold up other requests."""

_TICK_SECONDS = 0.25
_STEERING_SECONDS = 2

Steer = Callable[[ScheduledTurn, str, bool], Coroutine[Any, Any, bool]]
"""Adds a text to a running turn, and says whether the runtime took it. The flag is for a text
that the model must get together with a call's rejection."""


@dataclass(eq=False)
class OpenCard:
    card: Card
    requests: list[AgentRequest]
    """A thread's requests share the card for one way out."""
    posting: asyncio.Task[PostedEvents] = field(init=False)
    """A task of its own, so that a cancelled turn leaves nothing half posted."""
    callers: dict[asyncio.Future[ApprovalResult], float] = field(default_factory=dict)
    """With when each began to wait."""
    is_announced: bool = False
    """Whether the model has been told that it waits."""

    @property
    def approval(self) -> Approval:
        return self.card.approval


@dataclass(kw_only=True)
class WaitingCards:
    config: HarnessConfig
    poster: CardPoster
    publisher: Publisher
    scheduler: Scheduler
    background_tasks: BackgroundTasks
    schedule: Callable[[], None]
    steer: Steer
    keep_session: Callable[[ScheduledTurn], None]
    """So that even a session's first turn can go on after a kill."""

    def __post_init__(self) -> None:
        self._open: dict[str, OpenCard] = {}
        """By public id."""
        self._unread: WeakKeyDictionary[ScheduledTurn, list[tuple[AgentRequest, str]]] = (
            WeakKeyDictionary()
        )
        """Words that a runtime took while its call waited. Ending the turn would lose them."""
        self._changed = asyncio.Event()
        self.on_allowed: Callable[[AgentRequest, Card], None] = lambda request, card: None
        self._newest: deque[str] = deque(maxlen=100)
        """The ids of cards that this run has opened, which are no leftovers."""

    def all(self) -> list[OpenCard]:
        return list(self._open.values())

    def get(self, approval_id: str) -> OpenCard | None:
        return self._open.get(approvals.public_id(approval_id))

    def in_thread(self, root: str) -> list[OpenCard]:
        return [each for each in self._open.values() if each.approval.thread_root == root]

    # A card opens.

    def restore(self, requests: Iterable[AgentRequest]) -> None:
        """Take up the stored cards, and close any other that an earlier run left on the relay."""
        for request in requests:
            for card in request.approvals.cards:
                each = self._open.setdefault(card.approval.public_id, OpenCard(card, []))
                each.requests.append(request)
        known = {each.approval.id for each in self.all()}
        finding = self.background_tasks.spawn(self.poster.left_behind())

        async def take_up(each: OpenCard, request: AgentRequest) -> PostedEvents:
            _, has = (await finding).get(each.approval.id, (None, PostedEvents()))
            return await self._post(each, request, has)

        async def close_the_rest() -> None:
            for approval, posted in (await finding).values():
                if approval.id in known or approval.id in self._newest:
                    continue
                if approval.outcome is ApprovalStatus.PENDING:
                    await self.poster.close(posting.withdrawn(approval), posted)
                else:
                    await self.poster.close(approval, PostedEvents(notice=posted.notice))

        for each in self.all():
            each.posting = self.background_tasks.spawn(take_up(each, each.requests[0]))
        self.background_tasks.spawn(close_the_rest())

    def open(self, request: AgentRequest, card: Card) -> OpenCard:
        each = self._open[card.approval.public_id] = OpenCard(card, [])
        self._newest.append(card.approval.id)
        each.posting = self.background_tasks.spawn(self._post(each, request, PostedEvents()))
        self.join(each, request)
        return each

    def join(self, each: OpenCard, request: AgentRequest) -> None:
        if request not in each.requests:
            each.requests.append(request)
            request.approvals.cards.append(each.card)
            turn = self.scheduler.turn_of(request)
            if turn:
                self.keep_session(turn)
            for other in turn.requests if turn else ():
                other.approvals.group = request.id
                other.approvals.last_told = []
            self.save(self.scheduler.together_with(request))

    async def _post(self, each: OpenCard, request: AgentRequest, has: PostedEvents) -> PostedEvents:
        posted = await self.poster.post(request, each.card, has, lambda: self._is_open(each))
        if posted.record is None:
            self.settle(each, ApprovalResult(ApprovalStatus.WITHDRAWN))
        return posted

    def _is_open(self, each: OpenCard) -> bool:
        return self.get(each.approval.id) is each

    # It waits.

    async def verdict(self, each: OpenCard) -> ApprovalResult:
        caller: asyncio.Future[ApprovalResult] = asyncio.Future()
        each.callers[caller] = time.monotonic()
        self._changed.set()
        try:
            return await caller
        finally:
            has_given_up = each.callers.pop(caller, None) is not None
            if has_given_up and each.card.way_out:
                self.announce(each)
            elif has_given_up:
                self.settle(each, ApprovalResult(ApprovalStatus.WITHDRAWN))

    def announce(self, each: OpenCard) -> None:
        """A tool that was blocked does not say why. Without steering, the next prompt does."""
        turn = self.scheduler.turn_of(each.requests[-1])
        if turn and not each.is_announced:
            each.is_announced = True
            text = words.for_model(each.card, ApprovalResult(ApprovalStatus.PENDING))
            self.background_tasks.spawn(
                self.steer(turn, words.steering(text, is_decided=False), False)
            )

    async def run(self) -> None:
        """Watch the time, while a caller waits or a card can expire."""
        while True:
            self._changed.clear()
            for each in self.all():
                if time.time() > each.approval.expires_at + 1:
                    self.settle(each, ApprovalResult(ApprovalStatus.EXPIRED))
                elif each.callers and self._has_held_long_enough(each):
                    self._stop_holding(each)
            is_timed = any(x.callers or x.approval.expires_at < approvals.NEVER for x in self.all())
            await (asyncio.sleep(_TICK_SECONDS) if is_timed else self._changed.wait())

    def _has_held_long_enough(self, each: OpenCard) -> bool:
        hold = self.config.settings.approval_hold
        turn = self.scheduler.turn_of(each.requests[-1])
        if turn and self.scheduler.holds_up_others(turn):
            hold = min(hold, BUSY_HOLD_SECONDS)
        return time.monotonic() - min(each.callers.values()) >= hold

    def _stop_holding(self, each: OpenCard) -> None:
        if each.card.way_out:  # Its caller may be a background process, while the model works on.
            _release(each, ApprovalResult(ApprovalStatus.PENDING))
        elif turn := self.scheduler.turn_of(each.requests[0]):
            self.put_aside(turn)

    def put_aside(self, turn: ScheduledTurn) -> None:
        """End a turn, and keep its requests until their cards are answered."""
        for request, text in self._unread.pop(turn, ()):
            if text not in request.approvals.notes:
                request.approvals.note(text, needs_turn=False)
        requests = self.scheduler.put_aside(turn)
        self.save(())
        for each in self.all():
            if any(request in requests for request in each.requests):
                _release(
                    each, ApprovalResult(ApprovalStatus.PENDING) if each.card.way_out else None
                )

    def put_all_aside(self) -> None:
        for turn in list(self.scheduler.turns.values()):
            if any(request.approvals.cards for request in turn.requests):
                self.put_aside(turn)

    # It closes.

    def settle(self, each: OpenCard, verdict: ApprovalResult) -> None:
        if not self._is_open(each):
            return
        was_heard = self._close(each, verdict)
        is_shared = len(each.requests) > 1 and not _is_push(each.card)
        for request in each.requests:
            is_absent = is_shared and request.state is RequestState.ASKING
            self._apply(request, each.card, verdict, was_heard=was_heard and not is_absent)
        self.save(each.requests)

    def withdraw(self, matches: Matcher) -> bool:
        """Take these requests, which have ended, off their cards. Return whether they had any."""
        affected = [each for each in self.all() if any(map(matches, each.requests))]
        for each in affected:
            if all(map(matches, each.requests)):
                self._close(each, ApprovalResult(ApprovalStatus.WITHDRAWN))
            else:
                each.requests = [x for x in each.requests if not matches(x)]
        return bool(affected)

    def _close(self, each: OpenCard, verdict: ApprovalResult) -> bool:
        """Return whether a caller has heard the verdict."""
        del self._open[each.approval.public_id]
        for request in each.requests:
            request.approvals.cards = [x for x in request.approvals.cards if x != each.card]
        closed = replace(each.approval, outcome=verdict.status, scope=verdict.scope)
        if verdict.status is ApprovalStatus.WITHDRAWN:
            closed = posting.withdrawn(closed)

        async def close() -> None:
            await self.poster.close(closed, await each.posting)

        self.background_tasks.spawn(close())
        if verdict.status is ApprovalStatus.EXPIRED:
            is_question = closed.kind is ApprovalKind.QUESTION
            title = words.public_title(each.card)
            so = "I go on without an answer" if is_question else f"I may not {title}"
            text = f"My owner did not answer, so {so}."
            self.background_tasks.spawn(self.publisher.notice(each.requests[-1], text))
        return _release(each, verdict)

    def _apply(
        self, request: AgentRequest, card: Card, verdict: ApprovalResult, *, was_heard: bool
    ) -> None:
        approvals, way_out, text = request.approvals, card.way_out, words.for_model(card, verdict)
        if verdict.allows:
            self.on_allowed(request, card)
        if not verdict.allows:
            # A call may be right later, once the model has done what the reason says.
            if way_out or verdict.status is ApprovalStatus.EXPIRED:
                approvals.denials[card.key] = text
        elif way_out and not _is_push(card):
            if verdict.scope is Scope.ONCE:  # Else revoking the rule must end it.
                approvals.grants.append(way_out)
        elif not was_heard:
            approvals.passes[card.key] = verdict.answers
        if verdict.allows and way_out and way_out.kind in NEED_A_NEW_SANDBOX:
            self.start_again(request, text)
        elif not was_heard:
            approvals.note(text, needs_turn=verdict.allows or way_out is None)
            turn = self.scheduler.turn_of(request)
            if way_out and turn and any(x.approvals.is_stopped for x in turn.requests):
                self._unread.setdefault(turn, []).append((request, text))
            self.background_tasks.spawn(self._pass_on(request, text))

    # The model hears of it.

    def start_again(self, request: AgentRequest, text: str) -> None:
        """End the request's turn, if it has one, and give it another that starts with this."""
        request.approvals.note(text, needs_turn=True)
        if turn := self.scheduler.turn_of(request):
            self.put_aside(turn)

    async def explain(self, request: AgentRequest, text: str) -> None:
        """Give the model the words that ACP's rejection has no room for, ahead of the rejection."""

        async def deliver() -> None:
            await self._pass_on(request, text, with_rejection=True)
            if text in request.approvals.notes and (turn := self.scheduler.turn_of(request)):
                self.put_aside(turn)

        request.approvals.note(text, needs_turn=True)
        self.scheduler.reopen(request)
        self.save([request])
        with suppress(TimeoutError):  # A runtime may read nothing until its call is answered.
            async with asyncio.timeout(_STEERING_SECONDS):
                await asyncio.shield(self.background_tasks.spawn(deliver()))

    async def _pass_on(
        self, request: AgentRequest, text: str, with_rejection: bool = False
    ) -> None:
        turn = self.scheduler.turn_of(request)
        was_taken = turn and await self.steer(turn, words.steering(text), with_rejection)
        if was_taken and self.scheduler.turn_of(request) is turn:
            request.approvals.heard(text)
            self.save([request])

    def save(self, requests: Iterable[AgentRequest]) -> None:
        """A caller is a tool's request, so a full disk has to be reported from here."""
        self._changed.set()
        self.scheduler.save(requests)
        try:
            self.schedule()
        except StorageError as error:
            self.background_tasks.fail(error)


def _is_push(card: Card) -> bool:
    """Its "once" is one push, and not the rest of a request."""
    return card.way_out is not None and card.way_out.kind is PermitKind.PUSH


def _release(each: OpenCard, verdict: ApprovalResult | None) -> bool:
    """Give the callers this verdict, or cancel them. Return whether there were any."""
    callers = [caller for caller in each.callers if not caller.done()]
    each.callers.clear()
    for caller in callers:
        if verdict:
            caller.set_result(verdict)
        else:
            caller.cancel()
    return bool(callers)
