"""Publish what the harness itself says under the agent's key: notices, and closing texts."""

import logging
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from buzz_agents.harness import message_dates
from buzz_agents.harness.output.moderation_wait import ModerationWait
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError
from buzz_core.nostr import Event, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.chat import long_text, media, messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.chat.messages import Message, RequestStatus, Thread
from buzz_core.protocol.compose import compose
from buzz_core.protocol.kinds import Kind

log = logging.getLogger(__name__)

T = TypeVar("T")

_FINAL = (RequestStatus.FAILED, RequestStatus.REFUSED, RequestStatus.SPENT, RequestStatus.CANCELLED)


@dataclass(frozen=True)
class ClosingAnswer:
    """What the model ended its turn with."""

    text: str = ""
    files: tuple[File, ...] = ()
    is_narration: bool = False
    """Whether it came before the last tool call, which may have posted a better one."""

    def __bool__(self) -> bool:
        return bool(self.text or self.files)


class Publisher:
    def __init__(
        self,
        *,
        client: LiveClient,
        term: LeaseTerm,
        inherited: Container[str] = (),
        tag_post: Callable[[Template], Template] = lambda post: post,
        moderation: ModerationWait | None = None,
    ) -> None:
        """`inherited` are another harness's messages, which answer nothing that this one holds."""
        self._client = client
        self._term = term
        self._inherited = inherited
        self._tag_post = tag_post
        self.moderation = moderation or ModerationWait()
        self._unpublished = 0

    @property
    def is_behind(self) -> bool:
        """Whether an event is waiting for the relay. Typing and telemetry give way to it."""
        return self._unpublished > 0 and not self.moderation.reason

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try for as long as the relay is down or busy, and only while the lease is confirmed."""
        return await self._client.retry(attempt, self._term.confirmed)

    async def publish(self, build: Callable[[], Template]) -> Event | None:
        """Publish once. What the relay refuses outright is logged, and the harness carries on."""
        self._unpublished += 1
        try:
            write = partial(self._client.publish_once, build, self._term.confirmed)
            return await self.moderation.outlast(write)
        except BuzzError as error:
            log.warning("Could not post: %s", error)
            return None
        finally:
            self._unpublished -= 1

    async def answer(self, request: AgentRequest, answer: ClosingAnswer) -> None:
        """Post it in several messages if one cannot hold it."""
        text = media.with_links(answer.text, answer.files)
        for part in long_text.split(text, messages.MAX_TEXT_BYTES):
            files = [file for file in answer.files if file.url in part]
            if not await self._reply(request, part, is_answer=True, files=files):
                why = "I could not post my answer; my log says why."
                await self.notice(request, why, RequestStatus.FAILED)
                return

    async def answer_asker(self, request: AgentRequest, asker: str, text: str) -> None:
        """Post a job's result to one member. Nobody else whom the text names is mentioned."""
        text = f"@{self._client.state.people[asker].name} {text}"
        await self._reply(request, text, asker=asker)

    async def notice(
        self,
        request: AgentRequest,
        text: str,
        status: RequestStatus | None = None,
        extra_tags: Sequence[Tag] = (),
    ) -> Event | None:
        """A notice that ends a request fails its job, so that whoever waits for it can go on."""
        if request.job and status in _FINAL:
            return await self.publish(partial(Job(request.job).update, Kind.JOB_ERROR, text))

        def as_notice(template: Template) -> Template:
            notice = messages.as_notice(template, status).with_tags(*extra_tags)
            return tags.placed_after(request.event, notice)

        return await self._reply(request, text, finish=as_notice)

    async def notify(
        self, requests: Sequence[AgentRequest], text: str, status: RequestStatus | None = None
    ) -> None:
        """Post one notice for each thread or job. What was only overheard gets none."""
        by_place = {each.job or each.answer_thread: each for each in requests if each.is_addressed}
        for request in by_place.values():
            await self.notice(request, text, status)

    async def posted_since(self, channel: str, since: int) -> list[Message]:
        """Return what the model has posted. Notices do not count."""
        mine = messages.written_by(self._client.me, channel, since)
        events = await self.retry(partial(self._client.http.query_all, mine))
        posted = map(Message.parse, events)
        return [each for each in posted if not (each.is_notice or each.id in self._inherited)]

    async def _reply(
        self,
        request: AgentRequest,
        text: str,
        *,
        is_answer: bool = False,
        asker: str | None = None,
        files: Sequence[File] = (),
        finish: Callable[[Template], Template] = lambda template: template,
    ) -> Event | None:
        """Post in a request's thread. If its root has been deleted, post at the top level."""
        state = self._client.state
        conversation = state.conversations.get(request.channel)

        async def post(thread: Thread | None, mention: str | None) -> Event | None:
            if request.state is RequestState.WITHDRAWN:
                return None
            message = compose(
                conversation.channel if conversation else Channel(request.channel, ""),
                self._client.me,
                text,
                thread=thread,
                parent_kind=request.event.kind,
                members=state.members_of(conversation) if conversation and is_answer else None,
                mention=[mention] if mention else [],
                lenient=True,
                broadcast=is_answer and request.is_broadcast,
                files=files,
            )
            return await self.publish(
                lambda: self._tag_post(finish(message_dates.dated(message.template())))
            )

        if posted := await post(request.answer_thread, asker):
            return posted
        if asker or (request.is_from_person and not request.is_top_level):
            return await post(None, asker or request.author)
        return None
