"""What the harness itself says in a channel, under the agent's key."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, Refused, Unreachable
from buzz_core.nostr import Event, Template
from buzz_core.protocol import messages, presence, reactions
from buzz_core.protocol.messages import Message, Thread

log = logging.getLogger(__name__)

_SEEN = "👀"
_RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)


class Voice:
    """A harness that cannot speak logs that and carries on."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def say(self, template: Template) -> Event | None:
        for delay in (*_RETRY_SECONDS, None):
            try:
                return await self._workspace.publish(template)
            except BuzzError as error:
                if delay is None or not isinstance(error, Unreachable):
                    log.warning("Could not post: %s", error)
                    break
                await asyncio.sleep(delay)
        return None

    async def notice(self, about: Message, text: str) -> Event | None:
        return await self.say(messages.notice(about.channel, text, Thread.under(about.root)))

    async def answer(self, question: Message, text: str) -> None:
        """Post the model's closing text, in several messages if one cannot hold it."""
        size = messages.MAX_TEXT_BYTES // 4  # A character is at most four bytes.
        fits = len(text.encode()) <= messages.MAX_TEXT_BYTES
        for part in [text] if fits else (text[at : at + size] for at in range(0, len(text), size)):
            if part.strip():
                thread = Thread.under(question.root)
                await self.say(messages.post(question.channel, part, thread=thread))

    async def mark_seen(self, message: Message) -> None:
        with suppress(Refused, Unreachable):  # After a restart the mark is already there.
            await self._workspace.publish(reactions.react(message.id, _SEEN))

    async def unmark(self, handled: Iterable[Message]) -> None:
        with suppress(Refused, Unreachable):
            for message in handled:
                marks = reactions.by(self._workspace.me, message.channel, message.id)
                for mark in await self._workspace.lookup.bridge.query(marks):
                    if reactions.emoji_of(mark) == _SEEN:
                        await self._workspace.publish(messages.retract(mark.id))

    @asynccontextmanager
    async def typing(self, about: Message) -> AsyncIterator[None]:
        async def keep_typing() -> None:
            while True:
                with suppress(Refused, Unreachable):
                    signal = presence.typing(about.channel, Thread.under(about.root))
                    await self._workspace.publish(signal)
                await asyncio.sleep(presence.TYPING_INTERVAL_SECONDS)

        task = asyncio.create_task(keep_typing())
        try:
            yield
        finally:
            task.cancel()

    async def spoken_since(self, channel: str, since: int) -> set[str]:
        """Return the ids of what the model has posted. Notices do not count."""
        mine = messages.written_by(self._workspace.me, channel, since)
        events = await self._workspace.lookup.bridge.query(mine)
        return {event.id for event in events if not Message.parse(event).is_notice}
