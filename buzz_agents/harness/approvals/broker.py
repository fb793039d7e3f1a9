"""Decide a runtime's permission requests: by the mode, or by asking the owner."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from buzz_agents.config.settings import Permissions
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.approvals import unasked
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.tasks import BackgroundTasks
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalStatus
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message, RequestStatus
from buzz_core.protocol.workflows import WorkflowOrigin

_APPROVAL_TAG = "approval"
"""On the notice that says that an approval is waiting. It holds the approval's public id."""

_READ_IT_FIRST = (
    "Read the request before you allow it: in buzz-tui, or with `buzz --as-me agents approvals`, "
    "which ends with the id that allows it."
)

_Posted = tuple[Event | None, Event | None]
"""An approval and its notice, as far as the relay took them."""


class _Waiting(NamedTuple):
    id: str
    question: AgentRequest
    answer: asyncio.Future[ApprovalStatus]


@dataclass(kw_only=True)
class ApprovalBroker:
    config: HarnessConfig
    client: LiveClient
    publisher: Publisher
    tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._owner = self.config.owner or ""
        self._waiting: dict[str, _Waiting] = {}
        """By public id."""

    def __contains__(self, approval_id: str) -> bool:
        return approvals.public_id(approval_id) in self._waiting

    async def permit(self, question: AgentRequest | None, call: ToolCall) -> bool:
        """Say whether a call made while answering `question` may go ahead. Silence denies."""
        mode = self.config.permissions
        if mode is Permissions.BYPASS or unasked.passes_unasked(call):
            return True
        if mode is Permissions.ACCEPT_EDITS and unasked.edits_within(call, self.config.workdir):
            return True
        if question is None or mode in (Permissions.DONT_ASK, Permissions.PLAN):
            return False
        title, action = call.describe(self.config.workdir)
        expiry = int(time.time()) + self.config.settings.approval_timeout
        approval = Approval(
            id=approvals.new_id(),
            agent=self.client.me,
            channel=question.channel,
            thread_root=question.root,
            title=title,
            action=action,
            expires_at=expiry,
            arguments=call.other_arguments(),
            asked_by=self._asker(question),
        )
        if why := self._why_not_shown(approval):
            await self.publisher.notice(question, f"I may not {title}: {why}.")
            return False
        outcome = await self._ask(question, approval)
        if outcome is ApprovalStatus.EXPIRED:
            await self.publisher.notice(question, f"My owner did not answer, so I may not {title}.")
        return outcome is ApprovalStatus.ALLOWED

    def decide(self, approval_id: str, *, allow: bool) -> str | None:
        """Take the owner's answer, or return why it does not count."""
        public_id = approvals.public_id(approval_id)
        waiting = self._waiting.get(public_id)
        if waiting is None or approval_id not in (public_id, waiting.id):
            return f"No request {approval_id} is waiting."
        if allow and approval_id != waiting.id:
            return _READ_IT_FIRST
        del self._waiting[public_id]
        waiting.answer.set_result(ApprovalStatus.ALLOWED if allow else ApprovalStatus.DENIED)
        return None

    def withdraw(self, deleted: AgentRequest) -> None:
        """Deny the calls that wait in a deleted request's name, though its turn may go on."""
        for public_id, waiting in list(self._waiting.items()):
            if waiting.question is deleted:
                del self._waiting[public_id]
                waiting.answer.set_result(ApprovalStatus.WITHDRAWN)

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

    def _asker(self, question: AgentRequest) -> str:
        event = question.job or question.event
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

    async def _ask(self, question: AgentRequest, approval: Approval) -> ApprovalStatus:
        answer: asyncio.Future[ApprovalStatus] = asyncio.get_running_loop().create_future()
        self._waiting[approval.public_id] = _Waiting(approval.id, question, answer)
        outcome = ApprovalStatus.WITHDRAWN
        # Posting and closing are tasks of their own, so that a cancelled turn leaves nothing open.
        posting = asyncio.create_task(self._post(question, approval))
        try:
            event, _ = await asyncio.shield(posting)
            if event:
                await asyncio.wait([answer], timeout=approval.expires_at + 1 - time.time())
                outcome = answer.result() if answer.done() else ApprovalStatus.EXPIRED
            return outcome
        finally:
            self._waiting.pop(approval.public_id, None)
            if question.state is RequestState.WITHDRAWN:  # The action may quote the deleted text.
                approval = replace(approval, action="", arguments="")
            self.tasks.spawn(self._close(replace(approval, outcome=outcome), posting))

    async def _post(self, question: AgentRequest, approval: Approval) -> _Posted:
        event = await self.publisher.publish(partial(self._seal, approval))
        if event is None:
            why = "the relay refused my request, so my owner cannot see it"
            await self.publisher.notice(question, f"I may not {approval.title}: {why}.")
        if event is None or approval.id not in self:
            return event, None
        notice = await self.publisher.notice(
            question,
            f"I need my owner's approval to {approval.title}. "
            f"They can read it in buzz-tui, or refuse it with `!deny {approval.public_id}`.",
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
