"""Publish events that replace themselves often, such as a task's record. Only the newest goes."""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from buzz_agents.harness.output import rate_limits
from buzz_agents.harness.output.publisher import Publisher
from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Template


@dataclass(kw_only=True)
class ReplaceablePublisher:
    client: LiveClient
    publisher: Publisher

    def __post_init__(self) -> None:
        self._unsent: dict[str, Callable[[], Template]] = {}
        self._sending: str | None = None
        self._sent_at: dict[str, int] = {}
        """By slot, the date of each event of the last second."""
        self._has_unsent = asyncio.Event()
        self._has_sent = asyncio.Condition()
        self._pace = rate_limits.for_records()

    def put(self, slot: str, build: Callable[[], Template]) -> None:
        """`slot` is the event's `d` tag. `build` is called when it is sent."""
        self._unsent[slot] = build
        self._has_unsent.set()

    async def sent(self, slots: Collection[str] | None = None) -> None:
        """Wait until the relay has answered for these, or for all."""

        def is_done() -> bool:
            left = {*self._unsent, self._sending} - {None}
            return not left if slots is None else left.isdisjoint(slots)

        async with self._has_sent:
            await self._has_sent.wait_for(is_done)

    async def run(self) -> None:
        await asyncio.sleep(1 - time.time() % 1)  # The last run may have used this second.
        while await self._has_unsent.wait():
            now = time.time()
            # Of two with one date the relay may keep either, and one dated ahead would outrank
            # the next run's.
            self._sent_at = {slot: at for slot, at in self._sent_at.items() if at >= int(now)}
            if slot := next((x for x in self._unsent if x not in self._sent_at), None):
                await self._send(slot)
            elif self._unsent:
                await asyncio.sleep(min(1 - now % 1, 0.05))
            else:
                self._has_unsent.clear()

    async def _send(self, slot: str) -> None:
        self._sending = slot
        if event := await self.publisher.publish(self._unsent.pop(slot)):
            self._sent_at[slot] = event.created_at
        self._sending = None
        async with self._has_sent:
            self._has_sent.notify_all()
        await self._pace.wait(self.client)
