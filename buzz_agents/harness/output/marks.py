"""The reactions that show a request as queued or being worked on, kept off the path of its turn."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused
from buzz_core.nostr import Event
from buzz_core.protocol import checkpoints, messages, reactions
from buzz_core.protocol.agents import QUEUED, WORKING


class Marks:
    def __init__(self, member: LiveClient, voice: Publisher, ledger: Ledger) -> None:
        self._member, self._voice, self._ledger = member, voice, ledger
        self._unknown = ledger.marked()
        """The events that an earlier run may have marked, with their channels."""
        self._wanted: dict[str, str | None] = dict.fromkeys(self._unknown)
        self._channels = dict(self._unknown)
        self._requests: dict[str, AgentRequest] = {}
        self._frozen: dict[str, str | None] = {}
        self._placed: dict[str, list[Event]] = {}
        self._changed = asyncio.Event()
        self.is_done = asyncio.Event()

    def set(self, requests: Iterable[AgentRequest], emoji: str | None) -> None:
        for each in requests:
            self._channels[each.id], self._requests[each.id] = each.channel, each
            self._frozen.pop(each.id, None)
            if (each.is_addressed and not each.is_delegated) or emoji is None:
                self._wanted[each.id] = emoji
        self.is_done.clear()
        self._changed.set()

    def thaw(self) -> None:
        """Try again where an archived channel took no change."""
        self._wanted, self._frozen = self._frozen | self._wanted, {}
        self._changed.set()

    async def run(self) -> None:
        while True:
            while self._wanted:
                target = next(iter(self._wanted))
                emoji = self._wanted.pop(target)
                if self._is_frozen(target):
                    self._frozen[target] = emoji
                    continue
                with suppress(Refused):  # The message or the channel has gone.
                    await self._make_so(target, emoji)
                if emoji is None and target not in self._wanted:
                    self._placed.pop(target, None)
                    self._channels.pop(target, None)
                    self._requests.pop(target, None)
                    self._ledger.unmarked(target)
            self.is_done.set()
            self._changed.clear()
            await self._changed.wait()

    def _is_frozen(self, target: str) -> bool:
        conversation = self._member.state.conversations.get(self._channels[target])
        return conversation is not None and conversation.channel.archived

    async def _make_so(self, target: str, emoji: str | None) -> None:
        member, placed = self._member, self._placed.setdefault(target, [])
        if channel := self._unknown.pop(target, None):
            mine = partial(member.http.query, reactions.by(member.me, channel, target))
            placed += (x for x in await self._voice.insist(mine) if x.content in (QUEUED, WORKING))
        if emoji and all(mark.content != emoji for mark in placed):
            reaction, at = reactions.react(target, emoji), self._requests[target].prompted_at
            mark = member.identity.sign(checkpoints.noting_prompt(reaction, at))
            placed.append(mark)
            with suppress(Refused):  # It may have arrived on a try whose answer was lost.
                await self._voice.insist(partial(member.submit, mark))
        for mark in [each for each in placed if each.content != emoji]:
            placed.remove(mark)
            with suppress(Refused):
                await self._voice.insist(partial(member.publish, messages.retract(mark.id)))
