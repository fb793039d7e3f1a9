"""Decide what a runtime or its sandbox asks for: by the mode, a rule or the owner."""

import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.config.settings import Permissions
from buzz_agents.harness.acp.session import AcpSession, Answers
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.approvals import auto_allow, calls, commands, words
from buzz_agents.harness.approvals.answers import OwnerAnswers
from buzz_agents.harness.approvals.posting import CardPoster
from buzz_agents.harness.approvals.rules import RuleBook, covers
from buzz_agents.harness.approvals.waiting import OpenCard, Steer, WaitingCards
from buzz_agents.harness.approvals.words import ApprovalResult
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.sandboxing.plan import NEED_A_NEW_SANDBOX
from buzz_agents.harness.scheduling.commands import ScheduledTurn
from buzz_agents.harness.scheduling.request import (
    AgentRequest,
    ConversationKey,
    RequestState,
    conversation_of,
)
from buzz_agents.harness.scheduling.request_approvals import Card, RequestApprovals
from buzz_agents.harness.scheduling.scheduler import Scheduler
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, ApprovalStatus
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.protocol.agents.questions import QuestionField
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.workflows import WorkflowOrigin

log = logging.getLogger(__name__)

MAX_WAYS_OUT = 5
"""How many of the sandbox's cards may wait in one thread."""

_REFUSING = (Permissions.DONT_ASK, Permissions.PLAN)
_MAX_DETAIL_CHARACTERS = 4000
_UNASKED = (
    "My runtime {} without asking, so approvals do not hold it back. My owner can change that "
    "in the runtime's own settings."
)


@dataclass(kw_only=True)
class ApprovalBroker:
    config: HarnessConfig
    client: LiveClient
    ledger: Ledger
    scheduler: Scheduler
    publisher: Publisher
    term: LeaseTerm
    background_tasks: BackgroundTasks
    schedule: Callable[[], None]
    """Carries out the scheduler's commands."""
    steer: Steer
    keep_session: Callable[[ScheduledTurn], None]
    is_planning: Callable[[ConversationKey], bool]
    """Whether the owner holds a conversation to planning."""
    checkout_of: Callable[[ConversationKey], Checkout | None]

    def __post_init__(self) -> None:
        config, client, publisher = self.config, self.client, self.publisher
        self._poster = CardPoster(config=config, client=client, publisher=publisher)
        self._rules = RuleBook(config, self.ledger)
        self.on_rules_changed = self._rules.on_change
        self.waiting = WaitingCards(
            config=config,
            poster=self._poster,
            publisher=publisher,
            scheduler=self.scheduler,
            background_tasks=self.background_tasks,
            schedule=self.schedule,
            steer=self.steer,
            keep_session=self.keep_session,
        )
        self.answers = OwnerAnswers(
            config=config,
            client=client,
            publisher=publisher,
            rules=self._rules,
            waiting=self.waiting,
            rules_count_for=self._rules_count_for,
        )
        self._has_warned_of_unasked = False
        self._told_refusals: deque[tuple[str, str]] = deque(maxlen=100)
        self._granted_at_start: WeakKeyDictionary[ScheduledTurn, frozenset[Permit]] = (
            WeakKeyDictionary()
        )
        self._pushes: deque[tuple[AgentRequest, str, Transcript]] = deque(maxlen=100)
        """One for each `git push` in a command that the owner has allowed by hand."""

    # A turn starts, and its requests end.

    def turn_started(self, turn: ScheduledTurn) -> None:
        """Call before its sandbox is chosen."""
        if turn.requests:
            self._granted_at_start[turn] = self.granted(turn.requests[-1])

    def prompt_sections(self, requests: Sequence[AgentRequest]) -> list[str]:
        """Return what the owner has decided for these requests, and what still waits."""
        notes = [note for request in requests for note in request.approvals.take_notes()]
        roots = dict.fromkeys(request.root for request in requests)
        waiting = [each.card for root in roots for each in self.waiting.in_thread(root)]
        was_paused = any(request.approvals.is_put_aside for request in requests)
        return words.sections(list(dict.fromkeys(notes)), waiting, was_paused=was_paused)

    def forget(self, ended: Sequence[AgentRequest]) -> None:
        """Withdraw their cards, and end what was allowed them once."""
        self.waiting.withdraw(ended.__contains__)
        for request in ended:
            request.approvals = RequestApprovals()

    # A runtime asks.

    async def permit(
        self,
        request: AgentRequest | None,
        call: ToolCall,
        transcript: Transcript,
        *,
        is_planning: bool = False,
    ) -> bool:
        """Say whether a call made while answering a request may go ahead."""
        verdict = await self._judge(request, await transcript.with_its_plan(call), is_planning)
        if request and call.command and verdict.allows and verdict.is_by_hand:
            self._pushes += [(request, call.command, transcript)] * commands.pushes_in(call.command)
            self._grant(request, calls.hosts_of(call))
        # A runtime posts by itself, so its calls wait while another harness may be answering.
        await self.term.confirmed()
        return verdict.allows

    async def ask(
        self, request: AgentRequest | None, text: str, fields: Sequence[QuestionField]
    ) -> Answers | None:
        """Return the owner's answers to a runtime's question, unless they decline or are silent."""
        title = "ask my owner a question"
        if request is None or self.config.permissions is Permissions.DONT_ASK:
            if telling := self._refuse(request, title):
                await telling
            return None
        question = replace(
            self._blank(request),
            kind=ApprovalKind.QUESTION,
            title=title,
            action=text or "Please answer this.",
            fields=tuple(fields),
        )
        verdict = await self._put(request, Card(question, calls.key_of(text, question.fields)))
        return verdict.answers if verdict.allows else None

    def report_unasked(
        self, request: AgentRequest | None, session: AcpSession, transcript: Transcript
    ) -> None:
        """Nobody may believe that a runtime asks, once it has acted without asking."""
        self._pushes = deque((x for x in self._pushes if x[2] is not transcript), maxlen=100)
        mode = session.options.current(OptionKind.MODE)
        if self.config.never_asks or session.asks_in(mode) is False or session.is_planning:
            return
        if self._can_be_undone(request) or (self.config.project and self.config.sandbox):
            return
        must_ask_to_run = not session.spec.runs_safe_commands
        found = (
            call
            for call in transcript.calls.values()
            if call.status == "completed"
            and not (call.was_asked or auto_allow.passes_unasked(call))
            if call.changes_a_file or (call.kind == "execute" and must_ask_to_run)
        )
        if call := next(found, None):
            session.has_acted_unasked = True
            session.on_change()
            if not self._has_warned_of_unasked:
                self._has_warned_of_unasked = True
                what = "ran a command" if call.kind == "execute" else "changed a file"
                log.warning("Its runtime %s without asking.", what)
                told = [request] if request else []
                self.background_tasks.spawn(self.publisher.notify(told, _UNASKED.format(what)))

    async def _judge(
        self, request: AgentRequest | None, call: ToolCall, is_planning: bool
    ) -> ApprovalResult:
        checkout = self.checkout_of(conversation_of(request)) if request else None
        mode = self.config.permissions
        folder = checkout.folder_inside if checkout else self.config.workdir
        passes = ApprovalResult(ApprovalStatus.ALLOWED, is_by_hand=False)
        if auto_allow.passes_unasked(call) or (mode is Permissions.BYPASS and not is_planning):
            return passes
        if auto_allow.is_left_to_sandbox(call, self.config):
            return passes
        is_held_back = is_planning or mode in _REFUSING
        if self.config.is_held_to_reading and auto_allow.may_write(call):
            return await self._refuse_write(request, call.describe(folder)[0])
        if self._does_no_harm(request, call, folder) and not is_held_back:
            return passes
        permits = None if is_held_back else calls.permits_for(call, folder)
        held = self._rules.permits_in(request.root if request else None)
        offered = permits or ()
        if self.config.lacks_sandbox:  # A rule for a command relies on the sandbox.
            held, offered = frozenset(), ()
        if mode is Permissions.ACCEPT_EDITS:
            held |= {Permit(PermitKind.EDIT)}
        if permits is not None and covers(held, permits):
            return passes
        if request is None or mode in _REFUSING:
            title = "carry out this plan" if call.plan else call.describe(folder)[0]
            if telling := self._refuse(request, title):
                await telling
            return ApprovalResult(ApprovalStatus.DENIED)
        forms = calls.forms_of(replace(self._blank(request), permits=offered), call, folder)
        approval = next((x for x in forms[:-1] if not self._poster.why_not_shown(x)), forms[-1])
        return await self._put(request, Card(approval, calls.key_of_call(approval, call)))

    async def _refuse_write(self, request: AgentRequest | None, title: str) -> ApprovalResult:
        if telling := self._refuse(request, title, "I am read-only"):
            await telling
        return ApprovalResult(ApprovalStatus.DENIED)

    def _does_no_harm(self, request: AgentRequest | None, call: ToolCall, folder: Path) -> bool:
        """A read-only mount fails an edit. Refusing it would end some runtimes' turns."""
        if self.config.settings.read_only and auto_allow.edits_within(call, folder):
            return True
        return self._can_be_undone(request) and auto_allow.stays_in_sandbox(call)

    def _can_be_undone(self, request: AgentRequest | None) -> bool:
        return bool(request and request.task) and self.config.is_sandboxed

    def _grant(self, request: AgentRequest, hosts: Sequence[Permit]) -> None:
        """Spare the owner a second card. A host that they have denied stays so."""
        new = [
            host
            for host in dict.fromkeys(hosts)
            if host not in request.approvals.grants
            and not self._denial(request, calls.key_of(host, ""))
        ]
        if new and request.state is not RequestState.WITHDRAWN:
            request.approvals.grants += new
            self.waiting.save([request])
            for listener in self.on_rules_changed:  # A local port has to be opened inside.
                listener()

    async def _put(self, request: AgentRequest, card: Card) -> ApprovalResult:
        if (answers := self._take_pass(request, card.key)) is not None:
            return ApprovalResult(ApprovalStatus.ALLOWED, answers=answers)
        if self._denial(request, card.key) or request.state is RequestState.WITHDRAWN:
            return ApprovalResult(ApprovalStatus.DENIED)
        if why := self._poster.why_not_shown(card.approval):
            await self.publisher.notice(request, f"I may not {card.approval.title}: {why}.")
            return ApprovalResult(ApprovalStatus.DENIED)
        verdict = await self.waiting.verdict(self.waiting.open(request, card))
        if verdict.reason or verdict.status is ApprovalStatus.EXPIRED:
            await self.waiting.explain(request, words.for_model(card, verdict))
        return verdict

    # The sandbox asks.

    async def refusal(self, request: AgentRequest | None, permit: Permit, detail: str = "") -> str:
        """Return why the model may not do this, in words for it. If it may, return nothing."""
        found = self._card_for(request, permit, detail)
        if isinstance(found, OpenCard):
            verdict = await self.waiting.verdict(found)
            found = "" if verdict.allows else words.for_model(found.card, verdict)
        return found

    def report_blocked(
        self, request: AgentRequest | None, permit: Permit, detail: str = ""
    ) -> None:
        """Ask the owner for what has just been blocked, and tell the model so."""
        if isinstance(found := self._card_for(request, permit, detail), OpenCard):
            self.waiting.announce(found)

    def granted(self, request: AgentRequest | None) -> frozenset[Permit]:
        """Return what the rules, and the owner's answers for this request, permit now."""
        if self.config.permissions in _REFUSING:
            return frozenset()
        if request is None:
            return self._rules.permits_in(None)
        once = frozenset(x for each in self._approvals_of(request) for x in each.grants)
        if not self._rules_count_for(request):
            return once
        return once | self._rules.permits_in(request.root)

    def is_waiting_for(self, request: AgentRequest | None) -> bool:
        """Whether one of its tools is held up by the owner right now."""
        return any(each.callers and request in each.requests for each in self.waiting.all())

    def _card_for(
        self, request: AgentRequest | None, permit: Permit, detail: str
    ) -> OpenCard | str:
        """Return the card to wait for, or what `refusal` returns."""
        if covers(self.granted(request), [permit]):
            if request:
                self._renew_sandbox(request, permit)
            return ""
        no = f"You may not {permit}"
        if request is None or request.state is RequestState.WITHDRAWN:
            return f"{no}: no rule allows it, and this work is for no request to ask about."
        if (mode := self.config.permissions) in _REFUSING:
            self._refuse(request, words.in_public(permit))
            return f"{no}: your permission mode is {mode}, so your owner is not asked."
        is_push = permit.kind is PermitKind.PUSH
        key = calls.key_of(permit, detail if is_push else "")
        if is_push and (self._take_pass(request, key) is not None or self._take_push(request)):
            return ""
        if denial := self._denial(request, key):
            return denial
        waiting = [each for each in self.waiting.in_thread(request.root) if each.card.way_out]
        if shared := next((each for each in waiting if each.card.key == key), None):
            self.waiting.join(shared, request)
            return shared
        if len(waiting) >= MAX_WAYS_OUT:
            return f"{no} now: {MAX_WAYS_OUT} such requests wait for your owner in this thread."
        return self._open_way_out(request, permit, detail, key)

    def _open_way_out(
        self, request: AgentRequest, permit: Permit, detail: str, key: str
    ) -> OpenCard | str:
        # A push's detail is what it would do, so that is never cut.
        if permit.kind is not PermitKind.PUSH and len(detail) > _MAX_DETAIL_CHARACTERS:
            detail = f"{detail[:_MAX_DETAIL_CHARACTERS]}…"
        approval = replace(
            self._blank(request),
            title=str(permit),
            action=detail or permit.target or str(permit),
            permits=(permit,),
        )
        if why := self._poster.why_not_shown(approval):
            return f"Your owner cannot be asked: {why}."
        return self.waiting.open(request, Card(approval, key, permit))

    def _renew_sandbox(self, request: AgentRequest, permit: Permit) -> None:
        """A rule that was made during a turn is not in that turn's sandbox."""
        turn = self.scheduler.turn_of(request)
        had = self._granted_at_start.get(turn) if turn else None
        if permit.kind in NEED_A_NEW_SANDBOX and had is not None and not covers(had, [permit]):
            self.waiting.start_again(request, words.now_allowed(permit))

    def _take_push(self, request: AgentRequest) -> bool:
        for index, (asker, command, transcript) in enumerate(self._pushes):
            if asker is request and transcript.is_running(command):
                del self._pushes[index]
                return True
        return False

    # What both need.

    def _rules_count_for(self, request: AgentRequest) -> bool:
        is_refusing = self.config.permissions in _REFUSING
        return not (is_refusing or self.is_planning(conversation_of(request)))

    def _approvals_of(self, request: AgentRequest) -> list[RequestApprovals]:
        """A request that goes on may share its turn with a newer one, which then asks."""
        return [each.approvals for each in self.scheduler.together_with(request)]

    def _take_pass(self, request: AgentRequest, key: str) -> Answers | None:
        for each in self.scheduler.together_with(request):
            if (answers := each.approvals.passes.pop(key, None)) is not None:
                each.approvals.last_told = []
                self.waiting.save([each])
                return answers
        return None

    def _denial(self, request: AgentRequest, key: str) -> str:
        return next((x.denials[key] for x in self._approvals_of(request) if key in x.denials), "")

    def _refuse(
        self, request: AgentRequest | None, title: str, why: str = ""
    ) -> Awaitable[None] | None:
        """The action is for the owner alone, and may hold a secret, so neither line has it."""
        by_mode = f"my permission mode is {self.config.permissions}"
        why = why or (by_mode if request else "nobody had asked")
        log.info("Refused to %s without asking its owner: %s", title, why)
        if request is None or (request.id, title) in self._told_refusals:
            return None
        self._told_refusals.append((request.id, title))
        text = f"I was refused when I tried to {title}: {why}, so I do not ask my owner."
        return self.background_tasks.spawn(self.publisher.notify([request], text))

    def _blank(self, request: AgentRequest) -> Approval:
        event = request.job or request.event
        origin = WorkflowOrigin.of(event, self.client.relay_key)
        now, timeout = int(time.time()), self.config.settings.approval_timeout
        id_ = approvals.new_id()
        while id_ in self.answers:
            id_ = approvals.new_id()
        return Approval(
            id=id_,
            agent=self.client.me,
            channel=request.channel,
            thread_root=request.root,
            title="",
            action="",
            expires_at=now + timeout if timeout else approvals.NEVER,
            asked_by=origin.set_off_by if origin and is_hex_id(origin.set_off_by) else event.pubkey,
            asked_at=now,
            is_unsandboxed=not self.config.is_sandboxed,
        )
