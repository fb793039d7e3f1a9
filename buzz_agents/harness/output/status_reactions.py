"""The reactions that show a request as queued or being worked on. A turn never waits for them."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.output.moderation_wait import ModerationWait
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused
from buzz_core.nostr import Event, Template
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.agents.directory import QUEUED, WORKING
from buzz_core.protocol.chat import messages, reactions


@dataclass(kw_only=True)
class StatusReactions:
    client: LiveClient
    ledger: Ledger
    term: LeaseTerm
    moderation: ModerationWait

    def __post_init__(self) -> None:
        self._unknown = self.ledger.marked()
        """The events that an earlier run may have marked, with their channels."""
        self._wanted: dict[str, str | None] = dict.fromkeys(self._unknown)
        self._channels = dict(self._unknown)
        self._requests: dict[str, AgentRequest] = {}
        self._deferred: dict[str, str | None] = {}
        """Changes that wait for an archived channel to be reopened."""
        self._placed: dict[str, list[Event]] = {}
        self._changed = asyncio.Event()
        self.is_done = asyncio.Event()

    def set(self, requests: Iterable[AgentRequest], emoji: str | None) -> None:
        for each in requests:
            self._channels[each.id] = each.channel
            self._requests[each.id] = each
            self._deferred.pop(each.id, None)
            if (each.is_addressed and not each.is_delegated) or emoji is None:
                self._wanted[each.id] = emoji
        self.is_done.clear()
        self._changed.set()

    def retry_deferred(self) -> None:
        self._wanted = self._deferred | self._wanted
        self._deferred = {}
        self._changed.set()

    async def run(self) -> None:
        while True:
            while self._wanted:
                target = next(iter(self._wanted))
                emoji = self._wanted.pop(target)
                if self.client.state.is_archived(self._channels[target]):
                    self._deferred[target] = emoji
                    continue
                with suppress(Refused):  # The message or the channel has gone.
                    await self._apply(target, emoji)
                if emoji is None and target not in self._wanted:
                    self._placed.pop(target, None)
                    self._channels.pop(target, None)
                    self._requests.pop(target, None)
                    self.ledger.forget_mark(target)
            self.is_done.set()
            self._changed.clear()
            await self._changed.wait()

    async def _apply(self, target: str, emoji: str | None) -> None:
        client = self.client
        guard = self.term.confirmed
        placed = self._placed.setdefault(target, [])
        if channel := self._unknown.pop(target, None):
            mine = partial(client.http.query, reactions.by(client.me, channel, target))
            placed += (x for x in await client.retry(mine, guard) if x.content in (QUEUED, WORKING))
        if emoji and all(mark.content != emoji for mark in placed):
            at = self._requests[target].prompted_at
            with suppress(Refused):
                mark = await self._publish(
                    lambda: checkpoints.with_prompt_time(reactions.react(target, emoji), at)
                )
                placed.append(mark)
        for mark in [each for each in placed if each.content != emoji]:
            placed.remove(mark)
            with suppress(Refused):
                await self._publish(partial(messages.retract, mark.id))

    async def _publish(self, build: Callable[[], Template]) -> Event:
        write = partial(self.client.publish_once, build, self.term.confirmed)
        return await self.moderation.outlast(write)
