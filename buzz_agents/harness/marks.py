"""The reactions that show a request as queued or being worked on, kept off the path of its turn."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from buzz_agents.harness.ledger import Ledger
from buzz_agents.harness.request import Request
from buzz_agents.harness.voice import Voice
from buzz_core.client.member import Member
from buzz_core.errors import Refused
from buzz_core.nostr import Event
from buzz_core.protocol import messages, reactions
from buzz_core.protocol.agents import QUEUED, WORKING


class Marks:
    def __init__(self, member: Member, voice: Voice, ledger: Ledger) -> None:
        self._member, self._voice, self._ledger = member, voice, ledger
        self._unknown = ledger.marked()
        """The events that an earlier run may have marked, with their channels."""
        self._wanted: dict[str, str | None] = dict.fromkeys(self._unknown)
        self._placed: dict[str, list[Event]] = {}
        self._changed = asyncio.Event()
        self.is_done = asyncio.Event()

    def set(self, requests: Iterable[Request], emoji: str | None) -> None:
        self._wanted |= {each.id: emoji for each in requests if each.is_addressed or emoji is None}
        self.is_done.clear()
        self._changed.set()

    async def run(self) -> None:
        while True:
            while self._wanted:
                target = next(iter(self._wanted))
                emoji = self._wanted.pop(target)
                with suppress(Refused):  # The message or the channel has gone.
                    await self._make_so(target, emoji)
                if emoji is None and target not in self._wanted:
                    self._placed.pop(target, None)
                    self._ledger.unmarked(target)
            self.is_done.set()
            self._changed.clear()
            await self._changed.wait()

    async def _make_so(self, target: str, emoji: str | None) -> None:
        member, placed = self._member, self._placed.setdefault(target, [])
        if channel := self._unknown.pop(target, None):
            mine = partial(member.lookup.bridge.query, reactions.by(member.me, channel, target))
            placed += (x for x in await self._voice.insist(mine) if x.content in (QUEUED, WORKING))
        if emoji and all(mark.content != emoji for mark in placed):
            mark = member.identity.sign(reactions.react(target, emoji))
            placed.append(mark)
            with suppress(Refused):  # It may have arrived on a try whose answer was lost.
                await self._voice.insist(partial(member.submit, mark))
        for mark in [each for each in placed if each.content != emoji]:
            placed.remove(mark)
            with suppress(Refused):
                await self._voice.insist(partial(member.publish, messages.retract(mark.id)))
