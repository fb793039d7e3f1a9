"""Decide a runtime's permission requests: by the mode, or by asking the owner."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from msgspec.structs import replace

from buzz_agents.harness.approvals.tool_calls import ToolCall
from buzz_agents.harness.config.settings import HarnessConfig, Permissions
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import approvals, messages
from buzz_core.protocol.approvals import Approval, ApprovalStatus
from buzz_core.protocol.messages import Message, RequestStatus
from buzz_core.protocol.workflows import WorkflowOrigin

Spawn = Callable[[Coroutine[Any, Any, object]], object]


class Approvals:
    def __init__(
        self, settings: HarnessConfig, member: LiveClient, voice: Publisher, spawn: Spawn
    ) -> None:
        self._settings, self._member, self._voice, self._spawn = settings, member, voice, spawn
        self._owner = settings.owner or ""
        self._waiting: dict[str, asyncio.Future[ApprovalStatus]] = {}

    def __contains__(self, approval_id: str) -> bool:
        return approval_id in self._waiting

    async def judge(self, question: AgentRequest | None, call: ToolCall) -> bool:
        """Say whether a call made while answering `question` may go ahead. Silence denies."""
        mode = self._settings.permissions
        if mode is Permissions.BYPASS or call.passes_unasked():
            return True
        if mode is Permissions.ACCEPT_EDITS and call.edits_within(self._settings.workdir):
            return True
        if question is None or mode in (Permissions.DONT_ASK, Permissions.PLAN):
            return False
        title, action = call.describe(self._settings.workdir)
        expiry = int(time.time()) + self._settings.approval_timeout
        where = (self._member.me, question.channel, question.root)
        approval = Approval(
            approvals.new_id(),
            *where,
            title,
            action,
            expiry,
            arguments=call.other_arguments(),
            asked_by=self._asker(question),
        )
        if why := self._why_not_shown(approval):
            await self._voice.notice(question, f"I may not {title}: {why}.")
            return False
        outcome = await self._ask(question, approval)
        if outcome is ApprovalStatus.EXPIRED:
            await self._voice.notice(question, f"My owner did not answer, so I may not {title}.")
        return outcome is ApprovalStatus.ALLOWED

    def decide(self, approval_id: str, *, allow: bool) -> bool:
        """Take the owner's answer. Return whether that request was waiting for one."""
        answer = self._waiting.pop(approval_id, None)
        if answer:
            answer.set_result(ApprovalStatus.ALLOWED if allow else ApprovalStatus.DENIED)
        return answer is not None

    async def withdraw_leftovers(self) -> None:
        """Close the requests of a run that was killed, which nothing waits for any more."""
        me, since, channels = self._member.me, int(time.time()) - 3600, set()
        for event in await self._all(approvals.made_by(me, since)):
            if approval := Approval.open(event, self._settings.identity.keys):
                channels.add(approval.channel)
                if approval.outcome is ApprovalStatus.PENDING and approval.id not in self:
                    await self._close(
                        replace(approval, outcome=ApprovalStatus.WITHDRAWN), event, None
                    )
        for channel in channels:
            for notice in map(
                Message.parse, await self._all(messages.written_by(me, channel, since))
            ):
                is_live = any(f"!deny {id_}" in notice.text for id_ in self._waiting)
                if notice.standing is RequestStatus.ASKING and not is_live:
                    await self._voice.say(partial(messages.retract, notice.id))

    def _asker(self, question: AgentRequest) -> str:
        event = question.job or question.event
        origin = WorkflowOrigin.of(event, self._member.relay_key)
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
        return await self._voice.insist(partial(self._member.http.query_all, wanted))

    async def _ask(self, question: AgentRequest, approval: Approval) -> ApprovalStatus:
        answer = self._waiting[approval.id] = asyncio.get_running_loop().create_future()
        outcome, request, notice = ApprovalStatus.WITHDRAWN, None, None
        try:
            request = await self._voice.say(partial(self._seal, approval))
            if request is None:
                why = "the relay refused my request, so my owner cannot see it"
                await self._voice.notice(question, f"I may not {approval.title}: {why}.")
                return outcome
            # The action is for the owner alone, so this must not invite an answer of yes unseen.
            notice = await self._voice.notice(
                question,
                f"I need my owner's approval to {approval.title}. "
                f"They can read it in buzz-tui, or refuse it with `!deny {approval.id}`.",
                RequestStatus.ASKING,
            )
            await asyncio.wait([answer], timeout=approval.expires_at + 1 - time.time())
            outcome = answer.result() if answer.done() else ApprovalStatus.EXPIRED
            return outcome
        finally:
            self._waiting.pop(approval.id, None)
            # A task of its own, so that it also runs when the turn is cancelled.
            self._spawn(self._close(replace(approval, outcome=outcome), request, notice))

    async def _close(self, approval: Approval, request: Event | None, notice: Event | None) -> None:
        previous = request.created_at if request else int(time.time())
        await self._voice.say(lambda: self._seal(approval).replacing(previous))
        if notice:
            await self._voice.say(partial(messages.retract, notice.id))

    def _seal(self, approval: Approval) -> Template:
        return approval.seal(self._settings.identity.keys, self._owner)
