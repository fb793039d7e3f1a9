"""Put a runtime's permission requests to the owner, and wait for the answer."""

import asyncio
import time

from msgspec.structs import replace

from buzz_agents.harness.settings import Settings
from buzz_agents.harness.tool_calls import ToolCall
from buzz_agents.harness.voice import Voice
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.protocol import approvals, messages
from buzz_core.protocol.approvals import Approval, Outcome
from buzz_core.protocol.messages import Message


class Approvals:
    def __init__(self, settings: Settings, voice: Voice) -> None:
        self._settings = settings
        self._voice = voice
        self._waiting: dict[str, asyncio.Future[Outcome]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def judge(self, question: Message, call: ToolCall) -> bool:
        """Say whether a call made while answering `question` may go ahead. Silence denies."""
        if call.passes_unasked():
            return True
        title, action = call.describe()
        approval = Approval(
            id=approvals.new_id(),
            agent=self._settings.identity.key,
            channel=question.channel,
            thread_root=question.root,
            title=title,
            action=action,
            expires_at=int(time.time()) + self._settings.approval_timeout,
        )
        try:
            outcome = await self._ask(question, approval)
        except InvalidInput:
            too_long = f"I was refused leave to {title}: the request is too long to show my owner."
            await self._voice.notice(question, too_long)
            return False
        if outcome is Outcome.EXPIRED:
            await self._voice.notice(question, f"My owner did not answer, so I may not {title}.")
        return outcome is Outcome.ALLOWED

    def decide(self, approval_id: str, *, allow: bool) -> bool:
        """Take the owner's answer. Return whether that request was waiting for one."""
        answer = self._waiting.pop(approval_id, None)
        if answer is None or answer.done():
            return False
        answer.set_result(Outcome.ALLOWED if allow else Outcome.DENIED)
        return True

    async def finish(self) -> None:
        """Wait until the outcome of every request is on the relay."""
        await asyncio.gather(*self._closing)

    async def _ask(self, question: Message, approval: Approval) -> Outcome:
        sealed = approval.seal(self._settings.identity.keys, self._settings.owner)
        answer = self._waiting[approval.id] = asyncio.get_running_loop().create_future()
        outcome, request, notice = Outcome.WITHDRAWN, None, None
        try:
            request = await self._voice.say(sealed)
            notice = await self._voice.notice(
                question,
                f"I need my owner's approval to {approval.title}: "
                f"`!allow {approval.id}` or `!deny {approval.id}`",
            )
            await asyncio.wait([answer], timeout=self._settings.approval_timeout)
            outcome = answer.result() if answer.done() else Outcome.EXPIRED
            return outcome
        finally:
            self._waiting.pop(approval.id, None)
            # A task of its own, so that it also runs when the turn is cancelled.
            task = asyncio.create_task(
                self._close(replace(approval, outcome=outcome), request, notice)
            )
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def _close(self, approval: Approval, request: Event | None, notice: Event | None) -> None:
        sealed = approval.seal(self._settings.identity.keys, self._settings.owner)
        await self._voice.say(sealed.replacing(request.created_at if request else int(time.time())))
        if notice:
            await self._voice.say(messages.retract(notice.id))
