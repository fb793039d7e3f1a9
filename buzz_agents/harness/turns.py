"""Take one batch of mentions to an answer, or to a visible reason."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from buzz_agents.harness import prompt
from buzz_agents.harness.approvals import Approvals
from buzz_agents.harness.runtime import Runtime
from buzz_agents.harness.settings import Settings
from buzz_agents.harness.voice import Voice
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol.agents import OwnerCommand
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.messages import Message

log = logging.getLogger(__name__)


class Turns:
    """Starts the runtime on the first mention, and keeps one session in it per channel."""

    def __init__(
        self, settings: Settings, workspace: Workspace, voice: Voice, approvals: Approvals
    ) -> None:
        self._settings = settings
        self._workspace = workspace
        self._voice = voice
        self._approvals = approvals
        self._runtime: Runtime | None = None
        self._sessions: dict[str, str] = {}

    async def take(self, channel: Channel, batch: Sequence[Message]) -> None:
        question, started = batch[-1], int(time.time())
        try:
            before = await self._voice.spoken_since(channel.id, started)
            async with self._voice.typing(question):
                closing_text = await self._prompt(channel, batch)
            if await self._voice.spoken_since(channel.id, started) - before:
                return
        except BuzzError as failure:
            log.warning("A turn failed: %s", failure)
            self.forget(channel.id)
            await self._voice.notice(question, f"I could not answer: {failure}")
            return
        if closing_text:
            await self._voice.answer(question, closing_text)
        else:
            await self._voice.notice(question, "My turn ended with nothing to post.")

    def forget(self, channel: str) -> None:
        self._sessions.pop(channel, None)

    async def close(self) -> None:
        if self._runtime:
            await self._runtime.stop()

    async def _prompt(self, channel: Channel, batch: Sequence[Message]) -> str:
        if self._runtime is None or not self._runtime.is_alive:
            await self.close()
            self._sessions.clear()
            self._runtime = await Runtime.start(self._settings)
        people = self._workspace.people
        sections = prompt.turn(channel, batch, await self._earlier(batch), people)
        if channel.id not in self._sessions:
            self._sessions[channel.id] = await self._runtime.new_session()
            sections = prompt.standing(self._settings, people) + sections
        judge = partial(self._approvals.judge, batch[-1])
        return await self._runtime.prompt(self._sessions[channel.id], sections, judge)

    async def _earlier(self, batch: Sequence[Message]) -> list[Message]:
        last, asked = batch[-1], {message.id for message in batch}
        if last.thread is None:
            return []
        limit = prompt.CONTEXT_MESSAGES + len(batch)
        thread = map(
            Message.parse, await self._workspace.lookup.thread(last.channel, last.root, limit)
        )
        me = self._workspace.people[self._workspace.me]
        return [
            message
            for message in thread
            if not (
                message.id in asked or message.is_notice or OwnerCommand.parse(message.text, [me])
            )
        ]
