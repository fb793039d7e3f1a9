"""Publish events that replace themselves often, such as a task's record. Only the newest goes."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from buzz_agents.harness.output import rate_limits
from buzz_agents.harness.output.publisher import Publisher
from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport.relay_clock import MAX_SECONDS
from buzz_core.errors import Refused
from buzz_core.nostr import Filter, Template
from buzz_core.protocol.kinds import Kind


class _Version(NamedTuple):
    date: int
    sent_at: float
    """By the monotonic clock."""


@dataclass(kw_only=True)
class ReplaceablePublisher:
    client: LiveClient
    publisher: Publisher

    def __post_init__(self) -> None:
        self._unsent: dict[str, Callable[[], Template]] = {}
        self._sending: str | None = None
        self._last: dict[str, _Version] = {}
        self._started = 0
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
        self._started = int(time.time())
        await self._read_dated_ahead()
        while await self._has_unsent.wait():
            if slot := next(filter(self._is_due, self._unsent), None):
                await self._send(slot)
            elif self._unsent:
                await asyncio.sleep(min(1 - time.time() % 1, 0.05))
            else:
                self._has_unsent.clear()
                oldest = time.time() - MAX_SECONDS
                self._last = {slot: x for slot, x in self._last.items() if x.date >= oldest}

    async def _read_dated_ahead(self) -> None:
        """The clock may have been set back since the last run."""
        mine = Filter(kinds=[Kind.APP_DATA], authors=[self.client.me], since=self._started)
        with suppress(Refused):
            for event in await self.publisher.retry(partial(self.client.http.query_all, mine)):
                self._last[event.value("d") or ""] = _Version(event.created_at, -math.inf)

    def _is_due(self, slot: str) -> bool:
        """Of two with one date the relay may keep either, so a slot gets one each second."""
        last = self._last.get(slot)
        return not last or last.date < int(time.time()) or last.sent_at + 1 < time.monotonic()

    def _dated(self, slot: str, build: Callable[[], Template]) -> Template:
        """The relay drops one that is older than its slot's last, as after a clock is set back."""
        previous = self._last[slot].date if slot in self._last else self._started - 1
        return build().replacing(previous if previous < time.time() + MAX_SECONDS else None)

    async def _send(self, slot: str) -> None:
        self._sending = slot
        build = partial(self._dated, slot, self._unsent.pop(slot))
        if event := await self.publisher.publish(build):
            self._last[slot] = _Version(event.created_at, time.monotonic())
        self._sending = None
        async with self._has_sent:
            self._has_sent.notify_all()
        await self._pace.wait(self.client)
