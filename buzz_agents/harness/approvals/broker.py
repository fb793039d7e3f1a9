"""Decide a runtime's requests for permission, by the mode or the owner, and put its questions."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from buzz_agents.config.settings import Permissions
from buzz_agents.harness.acp.session import AcpSession, Answers
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.approvals import unasked
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks import BackgroundTasks
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents import approvals, questions
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, ApprovalStatus
from buzz_core.protocol.agents.questions import QuestionField
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message, RequestStatus
from buzz_core.protocol.workflows import WorkflowOrigin

log = logging.getLogger(__name__)

_APPROVAL_TAG = "approval"
"""On the notice that says that an approval is waiting. It holds the approval's public id."""

_READ_IT_FIRST = (
    "Read the request before you allow it: in buzz-tui, or with `buzz --as-me agents approvals`, "
    "which ends with the id that allows it."
)

_UNASKED = (
    "My runtime {} without asking, so approvals do not hold it back. My owner can change that "
    "in the runtime's own settings."
)

_Posted = tuple[Event | None, Event | None]
"""An approval and its notice, as far as the relay took them."""


_NOTICES = {
    ApprovalKind.ACTION: "I need my owner's approval to {title}. They can read it",
    ApprovalKind.PLAN: "I have a plan for my owner to approve. They can read it",
    ApprovalKind.QUESTION: "I have a question for my owner. They can answer it",
}


@dataclass
class _Waiting:
    approval: Approval
    request: AgentRequest
    outcome: asyncio.Future[ApprovalStatus] = field(default_factory=asyncio.Future)
    answers: Answers = field(default_factory=dict)


@dataclass(kw_only=True)
class ApprovalBroker:
    config: HarnessConfig
    client: LiveClient
    publisher: Publisher
    term: LeaseTerm
    tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._owner = self.config.owner or ""
        self._waiting: dict[str, _Waiting] = {}
        """By public id."""
        self._has_warned_of_unasked = False
        self._told_refusals: deque[tuple[str, str]] = deque(maxlen=100)

    def __contains__(self, approval_id: str) -> bool:
        return approvals.public_id(approval_id) in self._waiting

    async def permit(
        self, request: AgentRequest | None, call: ToolCall, *, is_planning: bool = False
    ) -> bool:
        """Say whether a call made while answering a request may go ahead. Silence denies."""
        is_allowed = await self._permit(request, call, is_planning)
        # A runtime posts by itself, so its calls wait while another harness may be answering.
        await self.term.confirmed()
        return is_allowed

    async def ask(
        self, request: AgentRequest | None, text: str, fields: Sequence[QuestionField]
    ) -> Answers | None:
        """Return the owner's answers to a runtime's question, unless they decline or are silent."""
        title = "ask my owner a question"
        if request is None or self.config.permissions is Permissions.DONT_ASK:
            await self._refuse(request, title)
            return None
        question = self._new(request, ApprovalKind.QUESTION, title, text or "Please answer this.")
        return await self._put(request, replace(question, fields=tuple(fields)))

    def report_unasked(
        self, request: AgentRequest | None, session: AcpSession, transcript: Transcript
    ) -> None:
        """Nobody may believe that a runtime asks, once it has acted without asking."""
        mode = session.options.current(OptionKind.MODE)
        if self.config.limits.never_asks or session.asks_in(mode) is False or session.is_planning:
            return
        must_ask_to_run = not session.spec.runs_safe_commands
        found = (
            call
            for call in transcript.calls.values()
            if call.status == "completed" and not (call.was_asked or unasked.passes_unasked(call))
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
                self.tasks.spawn(self.publisher.notify(told, _UNASKED.format(what)))

    async def _permit(
        self, request: AgentRequest | None, call: ToolCall, is_planning: bool
    ) -> bool:
        mode, folder = self.config.permissions, self.config.workdir
        if unasked.passes_unasked(call) or (mode is Permissions.BYPASS and not is_planning):
            return True
        if (
            mode is Permissions.ACCEPT_EDITS
            and not is_planning
            and unasked.edits_within(call, folder)
        ):
            return True
        title, action = ("carry out this plan", call.plan) if call.plan else call.describe(folder)
        if request is None or mode in (Permissions.DONT_ASK, Permissions.PLAN):
            await self._refuse(request, title)
            return False
        kind = ApprovalKind.PLAN if call.plan else ApprovalKind.ACTION
        approval = replace(
            self._new(request, kind, title, action), arguments=call.other_arguments()
        )
        return await self._put(request, approval) is not None

    async def _refuse(self, request: AgentRequest | None, title: str) -> None:
        """The action is for the owner alone, and may hold a secret, so neither line has it."""
        why = f"my permission mode is {self.config.permissions}" if request else "nobody had asked"
        log.info("Refused to %s without asking its owner: %s", title, why)
        if request and (request.id, title) not in self._told_refusals:
            self._told_refusals.append((request.id, title))
            text = f"I was refused when I tried to {title}: {why}, so I do not ask my owner."
            await self.publisher.notify([request], text)

    def _new(self, request: AgentRequest, kind: ApprovalKind, title: str, action: str) -> Approval:
        return Approval(
            id=approvals.new_id(),
            agent=self.client.me,
            channel=request.channel,
            thread_root=request.root,
            title=title,
            action=action,
            expires_at=int(time.time()) + self.config.settings.approval_timeout,
            asked_by=self._asker(request),
            kind=kind,
        )

    async def _put(self, request: AgentRequest, approval: Approval) -> Answers | None:
        if why := self._why_not_shown(approval):
            await self.publisher.notice(request, f"I may not {approval.title}: {why}.")
            return None
        waiting = _Waiting(approval, request)
        outcome = await self._wait_for(waiting)
        if outcome is ApprovalStatus.EXPIRED:
            is_question = approval.kind is ApprovalKind.QUESTION
            so = "I go on without an answer" if is_question else f"I may not {approval.title}"
            await self.publisher.notice(request, f"My owner did not answer, so {so}.")
        return waiting.answers if outcome is ApprovalStatus.ALLOWED else None

    def decide(self, approval_id: str, *, allow: bool, answers: Answers | None = None) -> None:
        """Take the owner's answer, or raise why it does not count."""
        public_id = approvals.public_id(approval_id)
        waiting = self._waiting.get(public_id)
        if waiting is None or approval_id not in (public_id, waiting.approval.id):
            raise NotFound(f"No request {approval_id} is waiting.")
        if allow and approval_id != waiting.approval.id:
            raise InvalidInput(_READ_IT_FIRST)
        if allow and answers is None and waiting.approval.fields:
            raise InvalidInput("That is a question with a form. Answer it in buzz-tui.")
        if answers is not None:
            waiting.answers = questions.checked_answers(waiting.approval.fields, answers)
        del self._waiting[public_id]
        waiting.outcome.set_result(ApprovalStatus.ALLOWED if allow else ApprovalStatus.DENIED)

    def withdraw(self, deleted: AgentRequest) -> None:
        """Deny the calls that wait in a deleted request's name, though its turn may go on."""
        for public_id, waiting in list(self._waiting.items()):
            if waiting.request is deleted:
                del self._waiting[public_id]
                waiting.outcome.set_result(ApprovalStatus.WITHDRAWN)

    async def withdraw_leftovers(self) -> None:
        """Close the approvals of a run that was killed, which nothing waits for any more."""
        me = self.client.me
        since = int(time.time()) - approvals.MAX_WAIT_SECONDS
        channels = set()
        for event in await self._all(approvals.made_by(me, since)):
            if approval := Approval.decrypt(event, self.config.identity.keys):
                channels.add(approval.channel)
                if approval.outcome is ApprovalStatus.PENDING and approval.id not in self:
                    await self._record(replace(approval, outcome=ApprovalStatus.WITHDRAWN), event)
        for channel in channels:
            for event in await self._all(messages.written_by(me, channel, since)):
                is_asking = Message.parse(event).status is RequestStatus.ASKING
                if is_asking and event.value(_APPROVAL_TAG) not in self._waiting:
                    await self.publisher.publish(partial(messages.retract, event.id))

    def _asker(self, request: AgentRequest) -> str:
        event = request.job or request.event
        origin = WorkflowOrigin.of(event, self.client.relay_key)
        return origin.set_off_by if origin and is_hex_id(origin.set_off_by) else event.pubkey

    def _why_not_shown(self, approval: Approval) -> str:
        """The owner gets all of a request or none of it."""
        if not approval.action:
            return "my runtime did not say what it would do"
        try:
            self._seal(replace(approval, outcome=ApprovalStatus.WITHDRAWN))
        except InvalidInput:
            return "the request is too long to show my owner"
        except UnicodeError:
            return "the request is not valid text, so it cannot be shown to my owner"
        return ""

    async def _all(self, wanted: Filter) -> list[Event]:
        return await self.publisher.retry(partial(self.client.http.query_all, wanted))

    async def _wait_for(self, waiting: _Waiting) -> ApprovalStatus:
        approval, request, answer = waiting.approval, waiting.request, waiting.outcome
        self._waiting[approval.public_id] = waiting
        outcome = ApprovalStatus.WITHDRAWN
        # Posting and closing are tasks of their own, so that a cancelled turn leaves nothing open.
        posting = asyncio.create_task(self._post(request, approval))
        try:
            event, _ = await asyncio.shield(posting)
            if event:
                await asyncio.wait([answer], timeout=approval.expires_at + 1 - time.time())
                outcome = answer.result() if answer.done() else ApprovalStatus.EXPIRED
            return outcome
        finally:
            self._waiting.pop(approval.public_id, None)
            if request.state is RequestState.WITHDRAWN:  # The action may quote the deleted text.
                approval = replace(approval, action="", arguments="", fields=())
            self.tasks.spawn(self._close(replace(approval, outcome=outcome), posting))

    async def _post(self, request: AgentRequest, approval: Approval) -> _Posted:
        event = await self.publisher.publish(partial(self._seal, approval))
        if event is None:
            why = "the relay refused my request, so my owner cannot see it"
            await self.publisher.notice(request, f"I may not {approval.title}: {why}.")
        if event is None or approval.id not in self:
            return event, None
        notice = await self.publisher.notice(
            request,
            _NOTICES[approval.kind].format(title=approval.title)
            + f" in buzz-tui, or refuse it with `!deny {approval.public_id}`.",
            RequestStatus.ASKING,
            [(_APPROVAL_TAG, approval.public_id)],
        )
        return event, notice

    async def _close(self, approval: Approval, posting: asyncio.Task[_Posted]) -> None:
        event, notice = await posting
        if event:
            await self._record(approval, event)
        if notice:
            await self.publisher.publish(partial(messages.retract, notice.id))

    async def _record(self, approval: Approval, previous: Event) -> None:
        await self.publisher.publish(lambda: self._seal(approval).replacing(previous.created_at))

    def _seal(self, approval: Approval) -> Template:
        return approval.encrypt(self.config.identity.keys, self._owner)
