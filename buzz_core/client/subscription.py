"""Receive channels' events with no gaps: live, and fetched after each reconnect."""

import asyncio
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Protocol

from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport import failures, relay_clock
from buzz_core.client.transport.relay_clock import OVERLAP_SECONDS
from buzz_core.errors import Refused, Unreachable
from buzz_core.nostr import Event
from buzz_core.protocol import tags

log = logging.getLogger(__name__)

_POLL_OVERLAP_SECONDS = 120  # A poll allows for less backdating than a fetch after a gap.


class Subscriber(Protocol):
    """Takes a subscription's events, and remembers how far it has read.

    The same event may come more than once.
    """

    def since(self, channel: str) -> int | None:
        """Return the date to fetch from, allowing for backdated events. `None` fetches nothing."""

    def on_event(self, channel: str, event: Event) -> None:
        """Handle a live event."""

    def on_gap(self, channel: str) -> None:
        """Events may have been missed, so live ones must not move the position for now."""

    async def on_fetched(self, channel: str, events: list[Event], as_of: int) -> None:
        """Handle what a gap or a poll held, oldest first, up to `as_of` by the relay's clock."""

    def on_caught_up(self, channel: str) -> None:
        """The gap is filled, or the channel is no longer followed."""


class Subscription:
    """Delivers the client's `live_kinds` at least once, from the channels that it follows."""

    def __init__(
        self,
        client: LiveClient,
        subscriber: Subscriber,
        *,
        only: Collection[str] = (),
        fetched_kinds: Collection[int] = (),
        poll_seconds: float | None = None,
        retry_on: tuple[type[Exception], ...] = (),
    ) -> None:
        """`only` narrows the channels, and `fetched_kinds` what is fetched after a gap.

        `poll_seconds` adds a poll, as a fallback. A fetch is tried again after the relay's
        failures, and after the subscriber's in `retry_on`.
        """
        self.caught_up = asyncio.Event()
        """Set once all that was stored before the start has been delivered."""
        self._client = client
        self._subscriber = subscriber
        self._only = only
        self._kinds = fetched_kinds or client.sync.live_kinds
        self._poll_seconds = poll_seconds
        self._retry_on: tuple[type[Exception], ...] = (Refused, Unreachable, *retry_on)
        self._polled_at = relay_clock.now(client.relay)
        self._live: asyncio.Queue[tuple[str, Event]] = asyncio.Queue()
        self._gaps: Counter[str] = Counter()
        """Counted, to notice one that opens while the channel is being fetched."""
        self._has_gaps = asyncio.Event()
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self) -> None:
        """Run until cancelled, or until the subscriber raises. A slow fetch delays nothing live."""
        self._client.sync.listeners.append(self)
        self.add_gaps_everywhere()
        tasks = [asyncio.create_task(job) for job in (self._deliver_live(), self._backfill())]
        try:
            await asyncio.gather(*tasks)
        finally:
            self._client.sync.listeners.remove(self)
            for task in tasks:
                task.cancel()

    def on_live_event(self, channel: str, event: Event) -> None:
        if self._wants(channel):
            self._live.put_nowait((channel, event))

    def add_gap(self, channel: str) -> None:
        if self._wants(channel):
            self._gaps[channel] += 1
            self._has_gaps.set()
            self._subscriber.on_gap(channel)

    def add_gaps_everywhere(self) -> None:
        for channel in filter(self._is_followed, self._client.state.conversations):
            self.add_gap(channel)

    async def catch_up(self, channel: str) -> None:
        """Follow a channel and fill its gap now, ahead of the others."""
        await self._client.sync.follow(channel)
        await failures.retry_while_busy(partial(self._fill_gap, channel), math.inf)

    async def fill_gaps(self) -> None:
        """Return once no channel has a gap, or raise the first failure."""
        while self._gaps:
            channel = next(iter(self._gaps))
            self._gaps[channel] = self._gaps.pop(channel)  # If it fails, the others come first.
            await self._fill_gap(channel)

    def _wants(self, channel: str) -> bool:
        return not self._only or channel in self._only

    def _is_followed(self, channel: str) -> bool:
        """Whether it is, or will be once we are connected."""
        state = self._client.state
        if (conversation := state.conversations.get(channel)) is None:
            return False
        is_joined = state.is_member(conversation) and not conversation.channel.archived
        return is_joined or conversation.loaded or self._client.sync.is_following(channel)

    async def _deliver_live(self) -> None:
        while True:
            self._subscriber.on_event(*await self._live.get())

    async def _backfill(self) -> None:
        last_poll = time.monotonic()
        while True:
            self._has_gaps.clear()
            try:
                await self.fill_gaps()
                self.caught_up.set()
                if self._poll_seconds and time.monotonic() >= last_poll + self._poll_seconds:
                    last_poll = time.monotonic()
                    await self._poll()
            except self._retry_on as error:
                log.info("Could not catch up: %s", error)
                await asyncio.sleep(1)
                await self._client.state.online()
                continue
            wait = last_poll + self._poll_seconds - time.monotonic() if self._poll_seconds else None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_gaps.wait()

    async def _fill_gap(self, channel: str) -> None:
        client = self._client
        async with self._locks[channel]:
            while channel in self._gaps:
                await client.sync.connection()  # Until then, the list of channels may be old.
                if self._is_followed(channel):
                    await client.sync.follow(channel)  # Live first, or a new gap would open.
                    opened = self._gaps[channel]
                    await self._fetch([channel], self._subscriber.since(channel))
                    if self._gaps[channel] > opened:
                        continue
                del self._gaps[channel]
                self._subscriber.on_caught_up(channel)

    async def _poll(self) -> None:
        """An open socket does not prove that anything is being delivered on it."""
        began = relay_clock.now(self._client.relay)
        await self._client.sync.refresh()
        await self.fill_gaps()
        ids = [each.id for each in self._client.state.joined() if self._wants(each.id)]
        earliest = min((self._subscriber.since(each) or 0 for each in ids), default=0)
        await self._fetch(ids, max(earliest, self._polled_at - _POLL_OVERLAP_SECONDS))
        self._polled_at = began

    async def _fetch(self, channel_ids: list[str], since: int | None) -> None:
        began = relay_clock.now(self._client.relay)
        found: defaultdict[str | None, list[Event]] = defaultdict(list)
        if since is not None:
            for event in await self._client.queries.events_since(channel_ids, self._kinds, since):
                # A reaction or a deletion may name no channel.
                found[tags.channel_of(event) if channel_ids[1:] else channel_ids[0]].append(event)
        for channel in channel_ids:
            await self._subscriber.on_fetched(channel, found[channel], began)


class _Position:
    """How far one channel has been read, and which recent events have been seen."""

    def __init__(self, since: int) -> None:
        self.since = max(since - OVERLAP_SECONDS, 0)
        self.has_fetched = False
        self._seen: dict[str, int] = {}

    def add(self, event: Event) -> bool:
        """Record an event, and return whether it is new."""
        if event.id in self._seen:
            return False
        if event.created_at > self.since + 2 * OVERLAP_SECONDS:
            self.since = event.created_at - OVERLAP_SECONDS
            self._seen = {id_: date for id_, date in self._seen.items() if date >= self.since}
        self._seen[event.id] = event.created_at
        return True


class InMemorySubscriber:
    """Calls `handle` once for each event, a channel's missed ones before its live ones."""

    def __init__(
        self, handle: Callable[[str, Event], None], since: int, skip: Iterable[Event] = ()
    ) -> None:
        self._handle = handle
        self._since = since
        self._skip = {event.id for event in skip}
        self._positions: dict[str, _Position] = {}
        self._held: dict[str, list[Event]] = {}
        """Live events of the channels that have a gap."""

    def since(self, channel: str) -> int:
        return self._position(channel).since

    def on_event(self, channel: str, event: Event) -> None:
        if channel in self._held:
            self._held[channel].append(event)
        else:
            self._handle_new(channel, [event])

    def on_gap(self, channel: str) -> None:
        self._held.setdefault(channel, [])

    async def on_fetched(self, channel: str, events: list[Event], as_of: int) -> None:
        position = self._position(channel)
        if not position.has_fetched:
            # Known but not handled, so that a later fetch can tell what has come backdated.
            live = {event.id for event in self._held.get(channel, ())}
            for event in events:
                if event.created_at < self._since and event.id not in live:
                    position.add(event)
            position.has_fetched = True
        self._handle_new(channel, events)

    def on_caught_up(self, channel: str) -> None:
        self._handle_new(channel, self._held.pop(channel))

    def _handle_new(self, channel: str, events: list[Event]) -> None:
        for event in events:
            if event.id not in self._skip and self._position(channel).add(event):
                self._handle(channel, event)

    def _position(self, channel: str) -> _Position:
        return self._positions.setdefault(channel, _Position(self._since))
