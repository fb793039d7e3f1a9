"""What the harness itself says in a channel, under the agent's key."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.term import Term
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Busy, BuzzError, Stale, Unreachable
from buzz_core.nostr import Event, Template
from buzz_core.protocol import mentions, messages, presence, tags
from buzz_core.protocol.jobs import Job
from buzz_core.protocol.kinds import FORUM_KINDS, Kind
from buzz_core.protocol.messages import Message, RequestStatus, Thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_FINAL = (RequestStatus.FAILED, RequestStatus.REFUSED, RequestStatus.SPENT, RequestStatus.CANCELLED)


class Publisher:
    def __init__(
        self, member: LiveClient, term: Term | None = None, inherited: Container[str] = ()
    ) -> None:
        """`inherited` are another harness's messages, which answer nothing that this one holds."""
        self._member, self._term, self._inherited = member, term, inherited
        self._unsaid = 0

    @property
    def is_behind(self) -> bool:
        """Whether words are waiting for the relay. Signals give way to them."""
        return self._unsaid > 0

    async def insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try for as long as the relay is down or busy, and only while the lease is sure."""
        while True:
            if self._term:
                await self._term.confirmed()
            try:
                return await attempt()
            except (Unreachable, Busy) as error:
                await asyncio.sleep(
                    max(error.retry_seconds, 1) if isinstance(error, Busy) else 0.25
                )
                await self._member.state.online()

    async def say(self, build: Callable[[], Template]) -> Event | None:
        """Publish once. What the relay refuses outright is logged, and the harness carries on."""
        self._unsaid += 1
        try:
            return await self._publish(build)
        except BuzzError as error:
            log.warning("Could not post: %s", error)
            return None
        finally:
            self._unsaid -= 1

    async def notice(
        self, about: AgentRequest, text: str, standing: RequestStatus | None = None
    ) -> Event | None:
        """What ends a request fails its job, so that whoever waits for it can go on."""
        if about.job and standing in _FINAL:
            return await self.say(partial(Job(about.job).update, Kind.JOB_ERROR, text))

        def finish(template: Template) -> Template:
            return tags.placed_after(about.event, messages.as_notice(template, standing=standing))

        return await self._reply(about, text, (), finish)

    async def answer(self, question: AgentRequest, text: str) -> None:
        """Post the model's closing text, in several messages if one cannot hold it."""
        conversation = self._member.state.conversations.get(question.channel)
        roster = self._member.state.members_of(conversation) if conversation else []
        text = text.encode(errors="replace").decode()
        finish = messages.as_broadcast if question.is_broadcast else lambda template: template
        size = messages.MAX_TEXT_BYTES // 4  # A character is at most four bytes.
        fits = len(text.encode()) <= messages.MAX_TEXT_BYTES
        for part in [text] if fits else (text[at : at + size] for at in range(0, len(text), size)):
            named = [
                x.candidates[0].key for x in mentions.find(part, roster) if not x.candidates[1:]
            ]
            if part.strip() and not await self._reply(question, part, named, finish):
                await self.notice(
                    question, "I could not post my answer; my log says why.", RequestStatus.FAILED
                )
                return

    async def tell(self, about: AgentRequest, asker: str, text: str) -> None:
        """Answer one member. Nobody else whom the text names is mentioned."""
        text = f"@{self._member.state.people[asker].name} {text}"
        if not await self._reply(about, text, [asker]):  # Its thread may have been deleted.
            await self.say(partial(messages.post, about.channel, text, mentions=[asker]))

    async def spoken_since(self, channel: str, since: int) -> list[Message]:
        """Return what the model has posted. Notices do not count."""
        mine = messages.written_by(self._member.me, channel, since)
        events = await self.insist(partial(self._member.http.query_all, mine))
        said = map(Message.parse, events)
        return [each for each in said if not (each.is_notice or each.id in self._inherited)]

    @asynccontextmanager
    async def typing(self, about: AgentRequest | None) -> AsyncIterator[None]:
        async def keep_typing(about: AgentRequest) -> None:
            while True:
                if not self.is_behind:
                    await self._member.signal(presence.typing(about.channel, about.answer_thread))
                await asyncio.sleep(presence.TYPING_INTERVAL_SECONDS)

        task = asyncio.create_task(keep_typing(about)) if about else None
        try:
            yield
        finally:
            if task:
                task.cancel()

    async def _publish(self, build: Callable[[], Template]) -> Event:
        template = build()
        # Every try is the same event, so one whose answer was lost is not doubled.
        event = self._member.identity.sign(template)
        try:
            await self.insist(partial(self._member.submit, event))
            return event
        except Stale:
            found = await self.insist(partial(self._member.http.query, messages.by_id(event.id)))
            return event if found else await self.insist(partial(self._member.publish, build()))

    async def _reply(
        self,
        question: AgentRequest,
        text: str,
        named: Sequence[str],
        finish: Callable[[Template], Template] = lambda template: template,
    ) -> Event | None:
        def build(thread: Thread | None, keys: Sequence[str]) -> Template:
            kind = messages.kind_for(thread, in_forum=question.event.kind in FORUM_KINDS)
            keys = list(dict.fromkeys(keys))[: messages.MAX_MENTIONS]
            return finish(
                messages.post(question.channel, text, thread=thread, mentions=keys, kind=kind)
            )

        posted = await self.say(partial(build, question.answer_thread, named))
        if posted or question.is_top_level or not question.is_from_person:
            return posted
        # The thread's root has been deleted, but the question has not been taken back.
        return await self.say(partial(build, None, [question.author, *named]))
