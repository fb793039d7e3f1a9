"""Ask for what the socket did not bring: after a gap, and now and then anyway."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from buzz_agents.harness.scheduling.dispatcher import Dispatcher
from buzz_agents.harness.state.ledger import BACKDATING_SECONDS, Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused, Unreachable
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags

log = logging.getLogger(__name__)

_ROUTINE_SECONDS = 120  # A routine check allows for less backdating than one after a gap.
_CHANNELS_PER_QUERY = 100
_NOTE_SECONDS = 300


class Backfill:
    def __init__(
        self,
        member: LiveClient,
        ledger: Ledger,
        dispatcher: Dispatcher,
        interval: float,
        take: Callable[[str, Event], None],
        taken: Callable[[], Awaitable[None]],
    ) -> None:
        """`taken` waits until all that `take` was given is dealt with, or is in the ledger."""
        self._member, self._ledger, self._interval, self._take = member, ledger, interval, take
        self._dispatcher, self._taken = dispatcher, taken
        self._with_gaps = set(dispatcher.behind)
        self._swept_at = int(time.time())
        self._is_due = asyncio.Event()
        self.caught_up = asyncio.Event()
        """Set once it has read all that was said before the start."""

    def note_gap(self, channel: str) -> None:
        self._with_gaps.add(channel)
        self._dispatcher.behind.add(channel)
        self._is_due.set()

    async def run(self) -> None:
        routine_at = time.monotonic() + self._interval
        while True:
            self._is_due.clear()
            try:
                await self._fill_gaps()
                self.caught_up.set()
                if time.monotonic() >= routine_at:
                    routine_at = time.monotonic() + self._interval
                    await self._check_all()
            except (Refused, Unreachable) as error:
                log.info("Could not catch up: %s", error)
                await asyncio.sleep(1)
                await self._member.state.online()
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(routine_at - time.monotonic()):
                    await self._is_due.wait()

    async def _fill_gaps(self) -> None:
        while self._with_gaps:
            channel, began = self._with_gaps.pop(), int(time.time())
            notes, horizon = self._ledger.notes(channel), self._ledger.horizon
            wanted = tags.channel_filter(channel, self._member.live_kinds)
            try:
                await self._fetch(
                    replace(wanted, since=max(horizon, notes.swept_at - BACKDATING_SECONDS)),
                    channel,
                )
            except BaseException:
                self._with_gaps.add(channel)
                raise
            self._ledger.note(channel, swept_at=began)
            self._dispatcher.behind -= {channel} - self._with_gaps
            self._dispatcher.dispatch()

    async def _check_all(self) -> None:
        """An open socket does not prove that anything is being delivered on it."""
        began, since = (
            int(time.time()),
            max(self._ledger.horizon, self._swept_at - _ROUTINE_SECONDS),
        )
        await self._member.refresh()
        await self._fill_gaps()
        ids = [each.id for each in self._member.state.joined()]
        for start in range(0, len(ids), _CHANNELS_PER_QUERY):
            some = {tags.CHANNEL: ids[start : start + _CHANNELS_PER_QUERY]}
            await self._fetch(Filter(kinds=self._member.live_kinds, tags=some, since=since), None)
        self._swept_at = began
        for channel in ids:
            if began - self._ledger.notes(channel).swept_at > _NOTE_SECONDS:
                self._ledger.note(channel, swept_at=began)
                self._ledger.prune()

    async def _fetch(self, wanted: Filter, channel: str | None) -> None:
        for event in sorted(await self._member.http.query_all(wanted), key=tags.order_of):
            if place := channel or tags.channel_of(event):
                self._take(place, event)
        await self._taken()
