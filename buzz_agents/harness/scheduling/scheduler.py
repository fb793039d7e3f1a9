"""Decide which request gets a turn, and when.

The scheduler does no I/O and has no clock. Its caller reports what has happened, calls `dispatch`,
and carries out what `take_commands` returns. Each request comes out in exactly one `EndRequests`
or `WithdrawRequest`, unless the scheduler is closed first. One that is reopened counts as new.
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from buzz_agents.config.settings import Handling
from buzz_agents.harness.scheduling.commands import (
    CancelTurn,
    EndRequests,
    Notice,
    PostNotice,
    SaveChain,
    SaveRequests,
    ScheduledTurn,
    SchedulerCommand,
    SetReaction,
    StartTurn,
    SteerTurn,
    TurnState,
    WithdrawRequest,
)
from buzz_agents.harness.scheduling.request import (
    HEARTBEAT,
    AgentRequest,
    ConversationKey,
    RequestState,
    conversation_of,
)
from buzz_core.protocol import tags
from buzz_core.protocol.agents.directory import QUEUED, WORKING
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.messages import RequestStatus
from buzz_core.text import counted

FAILURE_PREFIX = "I could not answer: "
MAX_BATCH = 50
MAX_WAITING_PER_CHANNEL = 500
MAX_CRASHES = 3
_CRASH_DELAY_SECONDS = 0.5
_LONGEST_CRASH_DELAY_SECONDS = _CRASH_DELAY_SECONDS * MAX_CRASHES
_LONGEST_DELAY_SECONDS = 300
_HELD = (RequestState.PAUSED, RequestState.ASKING)
"""Only a person ends these."""


@dataclass(frozen=True, kw_only=True)
class SchedulerPolicy:
    pool_size: int
    daily_budget: Spend
    """Zero is no limit."""
    max_chain: int
    """How many turns in a row a channel may have with no person in them."""
    retry_delay: float
    handling: Handling
    drops_when_busy: bool
    owner: str | None


@dataclass(frozen=True, kw_only=True)
class SchedulerInputs:
    now: float
    spent_today: Spend
    is_online: bool
    is_held: Callable[[str], bool]
    """Nothing starts in such a channel: it is archived, or has missed events still to be read."""


class TurnResult(Enum):
    """How a turn ended. It decides what becomes of the requests that are still unanswered."""

    FINISHED = auto()
    """If it covered several threads and left some requests unanswered, each is retried alone."""
    POSTPONED = auto()
    """It could not post, as when their channel was archived meanwhile."""
    SESSION_REPLACED = auto()
    """Its session could not go on. A new one cannot end this way, so there is one more try."""
    PROVIDER_LIMIT = auto()
    CRASHED = auto()
    FAILED = auto()


Matcher = Callable[[AgentRequest], bool]


class Scheduler:
    def __init__(
        self, policy: SchedulerPolicy, *, chains: Mapping[str, int], random: Random
    ) -> None:
        """`chains` has, by channel, the turns in a row that have had no person in them."""
        self._policy = policy
        self._chains = Counter(chains)
        self._random = random
        self._commands: list[SchedulerCommand] = []
        self._is_closed = False
        self.waiting: list[AgentRequest] = []
        """Oldest first."""
        self.turns: dict[ConversationKey, ScheduledTurn] = {}

    def take_commands(self) -> list[SchedulerCommand]:
        commands = self._commands
        self._commands = []
        return commands

    def open_requests(self) -> list[AgentRequest]:
        in_turns = [x for turn in self.turns.values() for x in (*turn.requests, *turn.offered)]
        return [*in_turns, *self.waiting]

    @property
    def is_idle(self) -> bool:
        return not self.turns and all(x.state in _HELD for x in self.waiting)

    def next_due(self, now: float) -> float | None:
        """Return when to call `dispatch` again, if a request is waiting out a delay."""
        return min((x.not_before for x in self.waiting if x.not_before > now), default=None)

    # A request arrives.

    def restore(self, requests: list[AgentRequest]) -> None:
        """Take the requests that an earlier run left open."""
        by_state = defaultdict(list)
        waiting_groups = {x.approvals.group for x in requests if x.approvals.cards}
        for request in requests:
            if request.state is RequestState.QUEUED and request.approvals.group in waiting_groups:
                request.state = RequestState.ASKING  # That run was killed during its turn.
                request.approvals.is_unfinished = request.approvals.is_put_aside = True
            by_state[_first_state(request)].append(request)
        for state, group in by_state.items():
            self._enqueue(group, state)

    def submit(self, request: AgentRequest, inputs: SchedulerInputs) -> None:
        """Refuse a new request, offer it to its conversation's turn, or queue it."""
        self._commands.append(SaveRequests([request]))
        turn = self._turns_by_place().get(conversation_of(request).place)
        if refusal := self._refusal(request, turn, inputs):
            self._end([request], refusal)
        elif turn and self._may_steer(turn, request, inputs):
            request.state = RequestState.STEERING
            turn.offered.append(request)
            self._commands.append(SteerTurn(turn, request))
        else:
            if turn and self._may_interrupt(turn, request):
                self._interrupt(turn, request)
            self._enqueue([request], _first_state(request))

    def _refusal(
        self, request: AgentRequest, turn: ScheduledTurn | None, inputs: SchedulerInputs
    ) -> Notice | None:
        if sum(x.channel == request.channel for x in self.waiting) >= MAX_WAITING_PER_CHANNEL:
            text = f"{MAX_WAITING_PER_CHANNEL} requests wait here already. Ask later."
            return Notice(text, RequestStatus.REFUSED)
        if turn is None:
            return None
        if notice := self._budget_notice(inputs.spent_today):
            return notice  # Now, so that it does not interrupt the day's last turn.
        if self._policy.drops_when_busy:
            text = "I am busy here, and set to take nothing meanwhile."
            return Notice(text, RequestStatus.REFUSED)
        return None

    def _may_steer(
        self, turn: ScheduledTurn, request: AgentRequest, inputs: SchedulerInputs
    ) -> bool:
        return (
            self._policy.handling is Handling.STEER
            and turn.state is TurnState.PROMPTING
            and _may_cut_in(turn, request)
            and conversation_of(request) == turn.key
            and not inputs.is_held(request.channel)
            and {x.answer_thread for x in turn.requests} == {request.answer_thread}
        )

    def _may_interrupt(self, turn: ScheduledTurn, request: AgentRequest) -> bool:
        handling = self._policy.handling
        is_allowed = handling is Handling.INTERRUPT or (
            handling is Handling.OWNER_INTERRUPT and request.author == self._policy.owner
        )
        is_working = turn.state in (TurnState.STARTING, TurnState.PROMPTING)
        return is_allowed and is_working and _may_cut_in(turn, request)

    def _interrupt(self, turn: ScheduledTurn, newer: AgentRequest) -> None:
        """Cancel a turn. Its requests in the newer one's thread will share the next turn."""
        requests = self._cancel_turn(turn)
        merged = [x for x in requests if x.answer_thread == newer.answer_thread]
        for request in merged:
            request.was_interrupted = True
        self._requeue(merged)
        text = "I dropped this for a newer request. Ask again if it still matters."
        self._end([x for x in requests if x not in merged], Notice(text, RequestStatus.CANCELLED))

    def steering_answered(
        self, turn: ScheduledTurn, request: AgentRequest, *, was_accepted: bool
    ) -> None:
        if request not in turn.offered:  # It was cancelled or deleted meanwhile.
            return
        turn.offered.remove(request)
        is_prompting = turn.state is TurnState.PROMPTING
        if was_accepted and is_prompting:
            request.state = RequestState.RUNNING
            turn.requests.append(request)
            self._commands.append(SetReaction([request], WORKING))
            return
        if was_accepted:
            request.was_interrupted = True  # The turn ended meanwhile, and may have answered it.
        else:
            request.prompted_at = None
            if is_prompting:
                self._interrupt(turn, request)
        self._requeue([request])

    # A turn starts.

    def dispatch(self, inputs: SchedulerInputs) -> None:
        """Start every turn that the pool, the budget and the chain limit allow."""
        self._take_up_decided()
        for request in self.waiting:  # The clock may have been set back.
            longest = _LONGEST_DELAY_SECONDS if request.delays else _LONGEST_CRASH_DELAY_SECONDS
            request.not_before = min(request.not_before, inputs.now + longest)
        while self._has_room(inputs) and (batch := self._next_batch(inputs)):
            out_of_budget = self._budget_notice(inputs.spent_today)
            if not out_of_budget and not self._can_reserve_turn(inputs):
                return  # What is left is reserved. If that turn is never prompted, it comes back.
            self._dequeue(batch.__contains__)
            if out_of_budget:
                self._end(batch, out_of_budget)
            elif self._extend_chain(batch):
                self._start(conversation_of(batch[0]), batch)
            else:
                self._pause(batch)

    def heartbeat(self, inputs: SchedulerInputs) -> None:
        """A heartbeat gives way to requests, and is skipped rather than queued."""
        self.dispatch(inputs)
        is_free = self._has_room(inputs) and HEARTBEAT not in self.turns
        if is_free and self._can_reserve_turn(inputs):
            self._start(HEARTBEAT, [])

    def _turns_by_place(self) -> dict[ConversationKey, ScheduledTurn]:
        return {key.place: turn for key, turn in self.turns.items()}

    def _has_room(self, inputs: SchedulerInputs) -> bool:
        is_full = len(self.turns) >= self._policy.pool_size
        return inputs.is_online and not (is_full or self._is_closed)

    def _next_batch(self, inputs: SchedulerInputs) -> list[AgentRequest]:
        """Return the oldest request that can run, with those of its thread or of the top level."""
        busy = self._turns_by_place()
        ready = [
            request
            for request in self.waiting
            if request.state not in _HELD
            and request.not_before <= inputs.now
            and not inputs.is_held(request.channel)
            and conversation_of(request).place not in busy
        ]
        if not ready or ready[0].goes_alone:
            return ready[:1]
        first = ready[0]
        key = conversation_of(first)
        messages = [
            x
            for x in self.waiting
            if conversation_of(x) == key and not x.goes_alone and x.state is not RequestState.ASKING
        ]
        threads = {x.answer_thread for x in messages if x in ready and _go_together(first, x)}
        # Include these threads' delayed requests, or this reply would later count as their answer.
        return [x for x in messages if x.answer_thread in threads][:MAX_BATCH]

    def _can_reserve_turn(self, inputs: SchedulerInputs) -> bool:
        reserved = sum(turn.state is TurnState.STARTING for turn in self.turns.values())
        return self._budget_notice(inputs.spent_today + Spend(turns=reserved)) is None

    def _budget_notice(self, spent: Spend) -> Notice | None:
        budget = self._policy.daily_budget
        if 0 < budget.turns <= spent.turns:
            limit = counted(budget.turns, "turn")
        elif 0 < budget.tokens <= spent.tokens:
            limit = f"{budget.tokens:,} tokens"
        elif 0 < budget.cost <= spent.cost:
            limit = f"${budget.cost:,.2f}"
        else:
            return None
        text = f"I have used today's budget of {limit}. Ask tomorrow, or once it is raised."
        return Notice(text, RequestStatus.SPENT)

    def _extend_chain(self, batch: list[AgentRequest]) -> bool:
        """Count a new turn with no person in it. Return whether the turn may start."""
        is_retry = all(x.state is RequestState.REQUEUED for x in batch)
        if is_retry or any(x.is_from_person for x in batch):
            return True
        channel = batch[0].channel
        if self._chains[channel] >= self._policy.max_chain:
            return False
        self._chains[channel] += 1
        self._commands.append(SaveChain(channel, self._chains[channel]))
        return True

    def _pause(self, batch: list[AgentRequest]) -> None:
        was_announced = any(
            x.channel == batch[0].channel and x.state is RequestState.PAUSED
            for x in (*batch, *self.waiting)
        )
        self._enqueue(batch, RequestState.PAUSED)
        self._commands.append(SaveRequests(batch))
        if not was_announced:
            text = (
                f"I have paused after {self._policy.max_chain} turns with no person in "
                "them. Write to me in this channel, or have my owner say `!resume`, and I go on."
            )
            self._commands.append(PostNotice(batch[-1:], Notice(text, RequestStatus.PAUSED)))

    def _start(self, key: ConversationKey, batch: list[AgentRequest]) -> None:
        for request in batch:
            request.state = RequestState.RUNNING
            request.approvals.needs_turn = request.approvals.is_unfinished = False
        self.turns[key] = ScheduledTurn(key, list(batch))
        self._commands += [SetReaction(batch, WORKING), StartTurn(self.turns[key])]

    # A turn goes on, and ends.

    def turn_prompted(self, turn: ScheduledTurn) -> None:
        """Release the turn's reservation. From now on, `spent_today` must count the turn."""
        if turn.state is TurnState.STARTING:
            turn.state = TurnState.PROMPTING
            turn.spans_threads = len({x.answer_thread for x in turn.requests}) > 1
            for request in turn.requests:
                request.was_interrupted = request.approvals.is_put_aside = False
            self._commands.append(SaveRequests(list(turn.requests)))

    def turn_returned(self, turn: ScheduledTurn) -> None:
        """The runtime is done, so the turn can no longer be steered or interrupted."""
        if turn.state is not TurnState.CANCELLED:
            turn.state = TurnState.PUBLISHING

    def answered(self, turn: ScheduledTurn, requests: Container[AgentRequest]) -> None:
        answered = [x for x in turn.requests if x in requests]
        still_asking = [x for x in answered if _stays_open(x)]
        self._end([x for x in answered if x not in still_asking])
        for request in still_asking:
            self._wait_for_owner([request])
        turn.requests = [x for x in turn.requests if x not in requests]

    def turn_ended(self, turn: ScheduledTurn, result: TurnResult, cause: str, now: float) -> None:
        """Free the conversation, and retry or end the requests that the turn has not answered."""
        del self.turns[turn.key]
        requests = turn.requests
        turn.requests = []
        for request in turn.offered:
            request.was_interrupted = True  # The turn may have taken and answered it.
        self._requeue(turn.offered)
        turn.offered = []
        if not requests:
            return
        failure = Notice(FAILURE_PREFIX + cause, RequestStatus.FAILED)
        match result:
            case TurnResult.FINISHED:
                for request in requests:
                    request.needs_own_turn = True
                self._requeue(requests)
            case TurnResult.POSTPONED:
                self._requeue(requests)
            case TurnResult.SESSION_REPLACED:
                text = f"I am trying again in a new session, without our earlier turns: {cause}"
                self._commands.append(PostNotice(requests, Notice(text, RequestStatus.DELAYED)))
                self._requeue(requests)
            case TurnResult.PROVIDER_LIMIT:
                self._retry_after_limit(requests, cause, now)
            case TurnResult.CRASHED:
                self._retry_after_crash(requests, failure, now)
            case TurnResult.FAILED:
                self._end(requests, failure)

    def _retry_after_limit(self, requests: list[AgentRequest], cause: str, now: float) -> None:
        if untold := [x for x in requests if not x.delays]:
            text = f"I have hit a limit, and will try again until it lifts: {cause}"
            self._commands.append(PostNotice(untold, Notice(text, RequestStatus.DELAYED)))
        doublings = min(max(x.delays for x in requests), 20)
        delay = min(self._policy.retry_delay * 2**doublings, _LONGEST_DELAY_SECONDS)
        not_before = now + delay * self._random.uniform(0.8, 1)
        for request in requests:
            request.delays += 1
            request.not_before = not_before
        self._requeue(requests)

    def _retry_after_crash(self, requests: list[AgentRequest], failure: Notice, now: float) -> None:
        for request in requests:
            request.crashes += 1
            request.needs_own_turn |= request.crashes > 1  # Another request may be the cause.
            request.not_before = now + _CRASH_DELAY_SECONDS * request.crashes
        self._requeue([x for x in requests if x.crashes < MAX_CRASHES])
        self._end([x for x in requests if x.crashes >= MAX_CRASHES], failure)

    # A request waits for its owner.

    def turn_of(self, request: AgentRequest) -> ScheduledTurn | None:
        turn = self.turns.get(conversation_of(request))
        return turn if turn and request in turn.requests else None

    def together_with(self, request: AgentRequest) -> list[AgentRequest]:
        turn = self.turn_of(request)
        return list(turn.requests) if turn else [request]

    def holds_up_others(self, turn: ScheduledTurn) -> bool:
        is_full = len(self.turns) >= self._policy.pool_size
        ready = (x for x in self.waiting if x.state not in _HELD)
        return any(is_full or conversation_of(x).place == turn.key.place for x in ready)

    def save(self, requests: Iterable[AgentRequest]) -> None:
        """Store what has changed in their `approvals`, unless they have ended."""
        ended = (RequestState.ENDED, RequestState.WITHDRAWN)
        if still_open := [x for x in requests if x.state not in ended]:
            self._commands.append(SaveRequests(still_open))

    def put_aside(self, turn: ScheduledTurn) -> list[AgentRequest]:
        """Cancel a turn that is at work. Return its requests, which wait for their cards."""
        if turn.state not in (TurnState.STARTING, TurnState.PROMPTING):
            return []
        requests, offered = turn.requests, turn.offered
        turn.is_put_aside = True
        self._cancel_turn(turn)
        self._requeue(offered)
        for request in requests:
            request.approvals.is_unfinished = True
        self._wait_for_owner(requests)
        return requests

    def reopen(self, request: AgentRequest) -> None:
        """Give an ended request a turn again, for a decision about its background work."""
        if request.state is RequestState.ENDED and not request.is_delegated:
            self._wait_for_owner([request])

    def _wait_for_owner(self, requests: list[AgentRequest]) -> None:
        for request in requests:
            request.approvals.group = requests[0].id
            request.approvals.is_put_aside = True
        self._enqueue(requests, RequestState.ASKING)
        self.save(requests)

    def _take_up_decided(self) -> None:
        groups = defaultdict(list)
        for request in self.waiting:
            if request.state is RequestState.ASKING:
                groups[request.approvals.group].append(request)
        for group in groups.values():
            approvals = [x.approvals for x in group]
            needs_turn = any(x.needs_turn for x in approvals)
            if any(x.is_stopped or (x.cards and not needs_turn) for x in approvals):
                continue
            self._dequeue(group.__contains__)
            if needs_turn or any(x.is_unfinished for x in approvals):
                self._requeue(group)
            else:
                self._end(group)

    # Someone edits, deletes, cancels or resumes.

    def edit(self, is_edited: Matcher, text: str) -> None:
        for request in self.waiting:
            if is_edited(request):
                request.text = text
                self._commands.append(SaveRequests([request]))

    def withdraw(self, is_deleted: Matcher) -> None:
        """Withdraw requests in any state. A turn goes on only if it has others."""
        for request in self._remove(is_deleted):
            request.state = RequestState.WITHDRAWN
            self._commands.append(WithdrawRequest(request))

    def cancel(self, matches: Matcher) -> list[AgentRequest]:
        """End requests in any state, with no notice, and return them."""
        requests = self._remove(matches)
        self._end(requests)
        return requests

    def resume(self, channel: str, *, skip_delays: bool = False) -> bool:
        """Start a channel's chain afresh. Return whether any request was held back."""
        self._chains[channel] = 0
        self._commands.append(SaveChain(channel, 0))
        held = [
            x
            for x in self.waiting
            if x.channel == channel
            and (x.state is RequestState.PAUSED or (skip_delays and x.delays))
        ]
        for request in held:
            request.not_before = 0
            if request.state is RequestState.PAUSED:
                request.state = RequestState.QUEUED
        if held:
            self._commands.append(SaveRequests(held))
        return bool(held)

    def forget_channel(self, channel: str) -> None:
        self.cancel(lambda request: request.channel == channel)
        del self._chains[channel]

    def stop_starting(self) -> None:
        self._is_closed = True

    def close(self) -> None:
        """Start no more turns, and cancel those at work. Their requests stay open."""
        self.stop_starting()
        for turn in self.turns.values():
            if turn.state in (TurnState.STARTING, TurnState.PROMPTING):
                self._enqueue(self._cancel_turn(turn), RequestState.REQUEUED)

    # Moving requests between the queue, a turn and their end.

    def _enqueue(self, requests: list[AgentRequest], state: RequestState) -> None:
        if not requests:
            return
        for request in requests:
            request.state = state
            insort(self.waiting, request, key=lambda each: tags.order_of(each.event))
        self._commands.append(SetReaction(requests, QUEUED))

    def _requeue(self, requests: list[AgentRequest]) -> None:
        if requests:
            self._enqueue(requests, RequestState.REQUEUED)
            self._commands.append(SaveRequests(requests))

    def _dequeue(self, matches: Matcher) -> list[AgentRequest]:
        taken = [x for x in self.waiting if matches(x)]
        self.waiting = [x for x in self.waiting if not matches(x)]
        return taken

    def _remove(self, matches: Matcher) -> list[AgentRequest]:
        """Take requests from the turns and the queue. A turn left with none is cancelled."""
        removed = []
        for turn in self.turns.values():
            running = [x for x in turn.requests if matches(x)]
            removed += [*running, *filter(matches, turn.offered)]
            turn.requests = [x for x in turn.requests if x not in running]
            turn.offered = [x for x in turn.offered if x not in removed]
            if running and not turn.requests:
                self._requeue(self._cancel_turn(turn))
        return removed + self._dequeue(matches)

    def _cancel_turn(self, turn: ScheduledTurn) -> list[AgentRequest]:
        """Return the requests that the turn had."""
        requests = [*turn.requests, *turn.offered]
        turn.requests = []
        turn.offered = []
        turn.state = TurnState.CANCELLED
        self._commands.append(CancelTurn(turn))
        return requests

    def _end(self, requests: list[AgentRequest], notice: Notice | None = None) -> None:
        for request in requests:
            request.state = RequestState.ENDED
        if requests:
            self._commands.append(EndRequests(requests, notice))


def _first_state(request: AgentRequest) -> RequestState:
    """An earlier run may have paused or prompted it already."""
    if request.state in _HELD:
        return request.state
    return RequestState.REQUEUED if request.prompted_at else RequestState.QUEUED


def _stays_open(answered: AgentRequest) -> bool:
    """A job that has its result can have no other."""
    approvals = answered.approvals
    return approvals.is_unfinished or (
        not answered.job and bool(approvals.cards or approvals.needs_turn)
    )


def _may_cut_in(turn: ScheduledTurn, request: AgentRequest) -> bool:
    """Only a person's message steers or interrupts a turn, and never a job's or a command's."""
    return request.needs_reply and not any(x.goes_alone for x in (request, *turn.requests))


def _go_together(first: AgentRequest, other: AgentRequest) -> bool:
    if first.answer_thread == other.answer_thread:
        return True
    return all(x.is_top_level and not x.needs_own_turn for x in (first, other))
