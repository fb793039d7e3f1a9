"""The scheduler, driven directly: every request ends exactly once, and no limit is passed."""

from collections import Counter
from random import Random

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from buzz_agents.config.settings import Handling
from buzz_agents.harness.scheduling import commands
from buzz_agents.harness.scheduling.commands import TurnState
from buzz_agents.harness.scheduling.request import (
    AgentRequest,
    ConversationKey,
    RequestState,
    conversation_of,
)
from buzz_agents.harness.scheduling.request_approvals import Card
from buzz_agents.harness.scheduling.scheduler import (
    MAX_CRASHES,
    MAX_WAITING_PER_CHANNEL,
    Scheduler,
    SchedulerInputs,
    SchedulerPolicy,
    TurnResult,
)
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.nostr import Event
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.messages import RequestStatus, Thread, thread_tags
from buzz_core.protocol.kinds import Kind

OWNER, AGENT = "a" * 64, "b" * 64
CHANNELS = ("one", "two")
FINAL = (RequestState.ENDED, RequestState.WITHDRAWN)

channels = st.sampled_from(CHANNELS)
picks = st.integers(0, 7)


def request_in(channel, number, *, root=None, author=OWNER, kind=Kind.MESSAGE):
    tags = (("h", channel), *thread_tags(root and Thread.under(root)))
    event = Event(
        id=f"{number:064x}",
        pubkey=author,
        created_at=number,
        kind=kind,
        tags=tags,
        content="",
        sig="0" * 128,
    )
    return AgentRequest(event, channel, "", "mention", True, author == OWNER, False)


def policy(**changes):
    defaults = {
        "pool_size": 3,
        "daily_budget": Spend(),
        "max_chain": 2,
        "retry_delay": 5,
        "handling": Handling.STEER,
        "drops_when_busy": False,
        "owner": OWNER,
    }
    return SchedulerPolicy(**defaults | changes)


def inputs(turns=0):
    return SchedulerInputs(now=0, spent_today=Spend(turns), is_online=True, is_held=lambda _: False)


def pick(items, index):
    return list(items)[index % len(items)]


class FakeHarness(RuleBasedStateMachine):
    """Plays the scheduler's caller, and keeps its own accounts from the commands alone."""

    def __init__(self, is_by_thread, seen):
        super().__init__()
        self.is_by_thread = is_by_thread
        self.seen = seen
        self.scheduler = None
        self.now = 0
        self.spent = Spend()
        self.is_online = True
        self.held = set()
        self.requests = []
        self.saved = set()
        self.endings = Counter()
        self.crashes = Counter()
        self.chains = Counter()
        self.had_a_turn = set()
        self.turns = []
        self.offers = []

    @initialize(
        pool_size=st.integers(1, 3),
        turns=st.sampled_from([0, 0, 0, 1, 3, 8]),
        tokens=st.sampled_from([0, 0, 300]),
        max_chain=st.integers(1, 2),
        handling=st.sampled_from([Handling.STEER, Handling.STEER, *Handling]),
        drops=st.sampled_from([False] * 7 + [True]),
    )
    def configure(self, pool_size, turns, tokens, max_chain, handling, drops):
        self.policy = policy(
            pool_size=pool_size,
            daily_budget=Spend(turns, tokens),
            max_chain=max_chain,
            handling=handling,
            drops_when_busy=drops,
        )
        self.scheduler = Scheduler(self.policy, chains={}, random=Random(0))
        self.ask_and_follow_up(CHANNELS[0], was_accepted=None)

    def inputs(self):
        return SchedulerInputs(
            now=self.now,
            spent_today=self.spent,
            is_online=self.is_online,
            is_held=self.held.__contains__,
        )

    def schedule(self):
        self.scheduler.dispatch(self.inputs())
        self.seen.update({each.state for each in self.requests})
        for command in self.scheduler.take_commands():
            self.seen[type(command).__name__] += 1
            match command:
                case commands.SaveRequests(requests):
                    assert not any(self.endings[each] for each in requests)
                    self.saved.update(requests)
                case commands.StartTurn(turn):
                    self.check_start(turn)
                case commands.SteerTurn(turn, request):
                    assert turn in self.turns and turn.key == conversation_of(request)
                    self.offers.append((turn, request))
                case commands.CancelTurn(turn):
                    assert turn in self.turns and not turn.requests
                case commands.EndRequests(requests, notice):
                    self.endings.update(requests)
                    self.seen[notice and notice.status] += 1
                case commands.WithdrawRequest(request):
                    self.endings[request] += 1

    def check_start(self, turn):
        assert self.is_online and turn.key.channel not in self.held
        assert turn.key not in [each.key for each in self.turns]
        assert not 0 < self.policy.daily_budget.tokens <= self.spent.tokens
        assert all(x in self.saved and conversation_of(x) == turn.key for x in turn.requests)
        assert len(turn.requests) == 1 or not any(x.is_delegated for x in turn.requests)
        if turn.requests:
            assert min(x.not_before for x in turn.requests) <= self.now
        is_retry = self.had_a_turn.issuperset(turn.requests)
        if not is_retry and not any(x.is_from_person for x in turn.requests):
            self.chains[turn.key.channel] += 1
        self.had_a_turn.update(turn.requests)
        self.seen["side by side"] += turn.key.channel in [x.key.channel for x in self.turns]
        self.turns.append(turn)

    @rule(
        arrivals=st.lists(
            st.tuples(
                channels,
                st.sampled_from([None, "c" * 64, "c" * 64]),
                st.sampled_from([OWNER, AGENT]),
                st.sampled_from([Kind.MESSAGE, Kind.MESSAGE, Kind.MESSAGE, Kind.JOB_REQUEST]),
            ),
            min_size=1,
            max_size=4,
        )
    )
    def submit(self, arrivals):
        for channel, root, author, kind in arrivals:
            self.add(request_in(channel, len(self.requests), root=root, author=author, kind=kind))

    def add(self, request):
        request.is_by_thread = self.is_by_thread
        self.requests.append(request)
        self.scheduler.submit(request, self.inputs())
        self.schedule()

    @rule(channel=channels, was_accepted=st.sampled_from([None, True, False]))
    def ask_and_follow_up(self, channel, was_accepted):
        for _ in range(2):
            self.add(request_in(channel, len(self.requests), root="c" * 64))
            for turn in list(self.turns):
                self.prompt(turn)
        if self.offers and was_accepted is not None:
            self.answer_steering(-1, was_accepted)

    def prompt(self, turn):
        if turn.state is TurnState.STARTING:
            self.spent += Spend(turns=1)
            self.scheduler.turn_prompted(turn)
            self.schedule()

    @precondition(lambda self: self.offers)
    @rule(index=picks, was_accepted=st.booleans())
    def answer_steering(self, index, was_accepted):
        turn, request = self.offers.pop(index % len(self.offers))
        self.scheduler.steering_answered(turn, request, was_accepted=was_accepted)
        self.schedule()

    @precondition(lambda self: self.turns)
    @rule(index=picks)
    def runtime_returns(self, index):
        turn = pick(self.turns, index)
        self.prompt(turn)
        self.spent += Spend(tokens=100)
        self.scheduler.turn_returned(turn)
        self.schedule()

    @precondition(lambda self: self.turns)
    @rule(index=picks, answered=st.integers(0, 2), result=st.sampled_from(TurnResult))
    def end_turn(self, index, answered, result):
        turn = pick(self.turns, index)
        self.scheduler.answered(turn, turn.requests[:answered])
        if result is TurnResult.CRASHED:
            self.crashes.update(turn.requests)
        self.turns.remove(turn)
        self.scheduler.turn_ended(turn, result, "why", self.now)
        self.schedule()

    @precondition(lambda self: self.turns)
    @rule(index=picks)
    def keep_crashing(self, index):
        for _ in range(MAX_CRASHES + 1):
            if self.turns:
                self.end_turn(index, 0, TurnResult.CRASHED)
                self.wait(2)

    @rule()
    def ask_everywhere_with_one_turn_left(self):
        while self.turns:
            self.end_turn(0, len(self.requests), TurnResult.FINISHED)
        self.spent = Spend(turns=max(self.policy.daily_budget.turns - 1, 0))
        for channel in CHANNELS:
            self.add(request_in(channel, len(self.requests)))

    @rule(channel=channels)
    def agents_talk(self, channel):
        if any(each.state is RequestState.PAUSED for each in self.requests):
            self.disturb(channel, "resume")
        for _ in range(self.policy.max_chain + 1):
            self.add(request_in(channel, len(self.requests), author=AGENT))
            if self.turns:
                self.end_turn(-1, 2, TurnResult.FINISHED)

    @precondition(lambda self: self.requests)
    @rule(index=picks)
    def delete(self, index):
        request = pick(self.requests[::-1], index)
        was_open = not self.endings[request]
        turn = next((each for each in self.turns if request in each.requests), None)
        is_shared = turn and len(turn.requests) > 1
        self.scheduler.withdraw(lambda each: each is request)
        self.schedule()
        assert request.state is RequestState.WITHDRAWN or not was_open
        assert not turn or (turn.state is TurnState.CANCELLED) != is_shared

    @rule(channel=channels, verb=st.sampled_from(["cancel", "resume", "hold", "heartbeat"]))
    def disturb(self, channel, verb):
        if verb == "cancel":
            self.scheduler.cancel(lambda each: each.channel == channel)
        elif verb == "resume":
            self.chains[channel] = 0
            self.scheduler.resume(channel, skip_delays=True)
        elif verb == "hold":
            self.held ^= {channel}
            self.is_online = len(self.held) < len(CHANNELS)
        else:
            self.scheduler.heartbeat(self.inputs())
        self.schedule()

    @precondition(lambda self: self.turns)
    @rule(index=picks, is_put_aside=st.booleans())
    def ask_the_owner(self, index, is_put_aside):
        """For a call, which stops its turn, or for a way out, which does not."""
        turn = pick(self.turns, index)
        if turn.requests:
            way_out = None if is_put_aside else Permit(PermitKind.HOST, "example.org")
            turn.requests[-1].approvals.cards.append(Card(None, "", way_out))
            if is_put_aside:
                self.scheduler.put_aside(turn)
            self.schedule()

    @rule(allows=st.booleans())
    def decide(self, allows):
        for request in self.requests:
            if request.approvals.cards:
                request.approvals.cards = []
                request.approvals.note("Decided", needs_turn=allows)
        self.schedule()

    @rule(seconds=st.sampled_from([1, 300, 86400]))
    def wait(self, seconds):
        self.now += seconds
        if seconds == 86400:
            self.spent = Spend()
        self.schedule()

    @invariant()
    def no_limit_is_passed(self):
        reserved = sum(turn.state is TurnState.STARTING for turn in self.turns)
        assert not 0 < self.policy.daily_budget.turns < self.spent.turns + reserved
        assert len(self.turns) <= self.policy.pool_size
        assert max(self.chains.values(), default=0) <= self.policy.max_chain
        assert max(self.crashes.values(), default=0) <= MAX_CRASHES

    @invariant()
    def each_request_is_in_the_one_place_that_its_state_names(self):
        held = Counter(self.scheduler.open_requests())
        running = [x for turn in self.turns for x in turn.requests]
        offered = [x for turn in self.turns for x in turn.offered]
        for request in self.requests:
            assert held[request] + self.endings[request] == 1
            assert (request.state in FINAL) == bool(self.endings[request])
            assert (request.state is RequestState.RUNNING) == (request in running)
            assert (request.state is RequestState.STEERING) == (request in offered)

    def teardown(self):
        """Once nothing is in its way, every request comes to its end."""
        if self.scheduler is None:
            return
        self.held.clear()
        self.is_online = True
        for _ in self.requests * 2:
            if not self.scheduler.open_requests():
                break
            self.wait(86400)
            self.decide(allows=False)
            for channel in CHANNELS:
                self.disturb(channel, "resume")
            while self.turns:
                self.end_turn(0, len(self.requests), TurnResult.FINISHED)
        assert [self.endings[each] for each in self.requests] == [1] * len(self.requests)


@pytest.mark.parametrize("is_by_thread", [False, True])
def test_every_request_ends_once_and_no_limit_is_passed(is_by_thread):
    seen = Counter()
    run_state_machine_as_test(
        seed(1)(lambda: FakeHarness(is_by_thread, seen)),
        settings=settings(
            max_examples=80,
            stateful_step_count=20,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
    endings = (RequestStatus.SPENT, RequestStatus.FAILED)
    assert all(seen[each] for each in (*RequestState, *endings, "CancelTurn"))
    assert bool(seen["side by side"]) == is_by_thread


def test_a_reserved_turn_that_is_never_prompted_goes_to_the_next_request():
    scheduler = Scheduler(policy(daily_budget=Spend(turns=1)), chains={}, random=Random(0))
    requests = [request_in(channel, n) for n, channel in enumerate(("one", "two", "three"))]
    for request in requests:
        scheduler.submit(request, inputs())
        scheduler.dispatch(inputs())
    (turn,) = scheduler.turns.values()
    scheduler.turn_ended(turn, TurnResult.FAILED, "it would not start", 0)
    scheduler.dispatch(inputs())
    assert [each.state.name for each in requests] == ["ENDED", "RUNNING", "QUEUED"]
    scheduler.turn_prompted(*scheduler.turns.values())
    scheduler.dispatch(inputs(turns=1))
    refusal = scheduler.take_commands()[-1]
    assert (refusal.requests, refusal.notice.status) == (requests[2:], RequestStatus.SPENT)


def test_a_full_queue_refuses():
    scheduler = Scheduler(policy(), chains={}, random=Random(0))
    scheduler.restore([request_in("one", n) for n in range(MAX_WAITING_PER_CHANNEL)])
    scheduler.submit(request_in("one", MAX_WAITING_PER_CHANNEL), inputs())
    assert scheduler.take_commands()[-1].notice.status is RequestStatus.REFUSED


def test_the_ledger_keeps_a_pause_and_a_session_for_each_conversation(tmp_path):
    ledger = Ledger(tmp_path / "ledger.db")
    paused, running = request_in("one", 1), request_in("one", 2).for_job(None, "c" * 64)
    paused.state, running.state = RequestState.PAUSED, RequestState.RUNNING
    running.prompted_at = (2, 0, "")
    ledger.save_requests([paused, running])
    scheduler = Scheduler(policy(), chains={}, random=Random(0))
    scheduler.restore(ledger.open_requests())
    assert [(x.state.name, x.job_thread) for x in scheduler.waiting] == [
        ("PAUSED", None),
        ("REQUEUED", "c" * 64),
    ]
    keys = [
        conversation_of(paused),
        *(ConversationKey(x.channel, x.root) for x in (paused, running)),
    ]
    for key, session in zip(keys, "xyz", strict=True):
        ledger.save_session(key, session)
    assert [ledger.session_of(key) for key in keys] == ["x", "y", "z"]
    ledger.close()


def test_a_clock_that_is_set_back_does_not_put_off_a_retry():
    scheduler = Scheduler(policy(), chains={}, random=Random(0))
    scheduler.submit(request_in("one", 1), inputs())
    scheduler.dispatch(inputs())
    scheduler.turn_ended(*scheduler.turns.values(), TurnResult.CRASHED, "why", 600)
    scheduler.dispatch(inputs())
    assert scheduler.next_due(0) < 2
