"""Receive channels' events with no gaps: live, and fetched after each reconnect."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Container,
    Iterable,
    Mapping,
)
from functools import partial
from typing import NamedTuple, Protocol

from buzz_core.batches import batched
from buzz_core.client.api import channel_pages
from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport import failures, relay_clock
from buzz_core.client.transport.relay_clock import OVERLAP_SECONDS
from buzz_core.errors import Refused, Unreachable
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat.many_channels import PER_REQUEST
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

POLL_SECONDS = 30
"""For the channels that the relay gives no subscription."""
_POLL_OVERLAP_SECONDS = 120  # A check on live delivery allows for less backdating than a fetch.
_MAX_HELD = 2000


class FetchPosition(NamedTuple):
    """Where to fetch a channel from."""

    since: int
    """A date that allows for backdated events."""
    last_accepted: str | None = None
    """From the last `FetchResult`, so that nothing comes twice. `None` does not ask for one."""


class FetchResult(NamedTuple):
    events: list[Event]
    """Oldest first."""
    last_accepted: str = ""
    """Empty unless the relay can go on from there."""


class Subscriber(Protocol):
    """Takes a subscription's events, and remembers how far it has read.

    The same event may come more than once.
    """

    def positions(self, channels: Collection[str]) -> Mapping[str, FetchPosition]:
        """Nothing is fetched for a channel that it leaves out."""

    def on_event(self, channel: str, event: Event) -> None:
        """Handle a live event."""

    def on_gap(self, channel: str) -> None:
        """Events may have been missed, so live ones must not move the position for now."""

    async def on_fetched(self, found: Mapping[str, FetchResult], as_of: int) -> None:
        """Handle what some channels' gaps or a poll held, up to `as_of` by the relay's clock."""

    def on_caught_up(self, channels: Collection[str]) -> None:
        """Their gaps are filled, or they are no longer followed."""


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
        on_overflow: Callable[[Mapping[str, list[Event]]], Awaitable[None]] | None = None,
    ) -> None:
        """`only` narrows the channels, and `fetched_kinds` what is fetched after a gap.

        `poll_seconds` polls the live channels too, as a fallback. A fetch is tried again after the
        relay's failures, and after the subscriber's in `retry_on`. `on_overflow` takes the newer
        events of a long gap as they come, so that they are not all in memory at once.
        """
        self.caught_up = asyncio.Event()
        """Set once all that was stored before the start has been delivered."""
        self._client = client
        self._subscriber = subscriber
        self._only = only
        self._kinds = [*map(int, fetched_kinds or client.sync.live_kinds)]
        self._poll_seconds = poll_seconds
        self._retry_on: tuple[type[Exception], ...] = (Refused, Unreachable, *retry_on)
        self._on_overflow = on_overflow
        self._polled_at = relay_clock.now(client.relay)
        self._in_last_poll: set[str] = set()
        """Polls overlap, and a signature is dear. A poll of live channels has little overlap."""
        self._live: asyncio.Queue[tuple[str, Event]] = asyncio.Queue()
        self._gaps: Counter[str] = Counter()
        """Counted, to notice one that opens while the channel is being fetched."""
        self._has_gaps = asyncio.Event()
        self._filling: set[str] = set()
        self._has_progress = asyncio.Event()

    async def run(self, start: asyncio.Event | None = None) -> None:
        """Run until cancelled, or until the subscriber raises. A slow fetch delays nothing live.

        Until `start` is set, a gap is filled only when that is asked for.
        """
        self._client.sync.listeners.append(self)
        self.add_gaps_everywhere()
        tasks = [asyncio.create_task(job) for job in (self._deliver_live(), self._backfill(start))]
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
        await failures.retry_while_busy(partial(self._fill, [channel]), math.inf)

    async def fill_gaps(self, most: int | None = None) -> None:
        """Fill the gaps that there are now, or raise the first failure."""
        await self._fill(list(self._gaps)[:most])

    def _wants(self, channel: str) -> bool:
        return not self._only or channel in self._only

    def _is_open(self, channel: str) -> bool:
        conversation = self._client.state.conversations.get(channel)
        return conversation is not None and conversation.loaded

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

    async def _backfill(self, start: asyncio.Event | None) -> None:
        if start:
            await start.wait()
        last_poll = time.monotonic()
        while True:
            self._has_gaps.clear()
            interval = max(self._poll_seconds or POLL_SECONDS, self._client.sync.least_interval)
            try:
                await self.fill_gaps()
                self.caught_up.set()
                if time.monotonic() >= last_poll + interval:
                    await self._poll()
                    last_poll = time.monotonic()
            except self._retry_on as error:
                log.info("Could not catch up: %s", error)
                await asyncio.sleep(1)
                await self._client.state.online()
                continue
            await wait_for_event(self._has_gaps, last_poll + interval - time.monotonic())

    async def _fill(self, channels: list[str]) -> None:
        """Several callers share the work. Channels that are open come first, and by themselves."""
        while channels := [each for each in channels if each in self._gaps]:
            if free := [each for each in channels if each not in self._filling]:
                await self._fill_some(([*filter(self._is_open, free)] or free)[:PER_REQUEST])
            else:
                self._has_progress.clear()
                await self._has_progress.wait()

    async def _fill_some(self, channels: list[str]) -> None:
        left = set(channels)
        self._filling |= left

        def release(done: Collection[str], filled: Collection[str]) -> None:
            left.difference_update(done)
            self._filling.difference_update(done)
            self._has_progress.set()
            for channel in filled:
                del self._gaps[channel]
            if filled:
                self._subscriber.on_caught_up(filled)

        try:
            await self._client.sync.connection()  # Until then, the list of channels may be old.
            gone = [each for each in channels if not self._is_followed(each)]
            release(gone, gone)
            channels = [each for each in channels if each in left]
            await self._client.sync.follow(*channels)  # Live first, or a new gap would open.
            opened = {each: self._gaps[each] for each in channels}
            async for done in self._fetch(channels, self._subscriber.positions(channels)):
                release(done, [each for each in done if self._gaps[each] == opened[each]])
        finally:
            for channel in left:  # After a failure, the others come first.
                self._gaps[channel] = self._gaps.pop(channel)
            release(list(left), ())

    async def _poll(self) -> None:
        """An open socket does not prove that anything is being delivered on it."""
        client, began = self._client, relay_clock.now(self._client.relay)
        if self._poll_seconds:
            await client.sync.refresh()
            await self.fill_gaps()
        joined = [each.id for each in client.state.joined()] if self._poll_seconds else []
        channels = [*filter(self._wants, dict.fromkeys([*client.sync.polled, *joined]))]
        had = set() if self._poll_seconds else self._in_last_poll
        came: set[str] = set()
        for batch in batched(channels, PER_REQUEST):
            some = [x for x in batch if x not in self._gaps]
            positions = dict(self._subscriber.positions(some))
            for channel, position in positions.items():
                is_live = channel not in client.sync.polled
                overlap = _POLL_OVERLAP_SECONDS if is_live else relay_clock.BACKDATING_SECONDS
                since = max(position.since, self._polled_at - overlap)
                positions[channel] = position._replace(since=since)
            async for _ in self._fetch(some, positions, had, came):
                pass
        self._polled_at, self._in_last_poll = began, came

    async def _fetch(
        self,
        channels: list[str],
        positions: Mapping[str, FetchPosition],
        had: Container[str] = (),
        came: set[str] | None = None,
    ) -> AsyncIterator[Collection[str]]:
        """Yield the channels that are done, so that none waits for another's long gap.

        The ids in `had` are passed over. All that the relay gives are added to `came`.
        """
        began = relay_clock.now(self._client.relay)
        held: dict[str, list[Event]] = {channel: [] for channel in positions}
        last_accepted: dict[str, str] = {}
        if unplaced := {each: FetchResult([]) for each in channels if each not in positions}:
            await self._subscriber.on_fetched(unplaced, began)
            yield unplaced
        wanted = {channel: self._filter(position) for channel, position in positions.items()}
        async for pages in self._client.sync.pages.each_page(wanted, had):
            found = {}
            for channel, page in pages.items():
                held[channel] += (event for event in page.events if event.id not in had)
                if came is not None:
                    came.update(event.id for event in page.events)
                last_accepted.setdefault(channel, page.last_accepted)
                if page.is_last:
                    events = sorted(held.pop(channel), key=tags.order_of)
                    found[channel] = FetchResult(events, last_accepted[channel])
            if found:
                await self._subscriber.on_fetched(found, began)
                yield found
            if self._on_overflow and (count := sum(map(len, held.values()))) > _MAX_HELD:
                long = {x: events for x, events in held.items() if len(events) * len(held) >= count}
                held |= {channel: [] for channel in long}
                await self._on_overflow(long)

    def _filter(self, position: FetchPosition) -> Filter:
        wanted = Filter(kinds=self._kinds, since=max(position.since, 0))
        if position.last_accepted is None:
            return wanted
        return channel_pages.after(wanted, position.last_accepted)


class _Progress:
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
        self._positions: dict[str, _Progress] = {}
        self._held: dict[str, list[Event]] = {}
        """Live events of the channels that have a gap."""

    def positions(self, channels: Collection[str]) -> Mapping[str, FetchPosition]:
        return {channel: FetchPosition(self._position(channel).since) for channel in channels}

    def on_event(self, channel: str, event: Event) -> None:
        if channel in self._held:
            self._held[channel].append(event)
        else:
            self._handle_new(channel, [event])

    def on_gap(self, channel: str) -> None:
        self._held.setdefault(channel, [])

    async def on_fetched(self, found: Mapping[str, FetchResult], as_of: int) -> None:
        for channel, (events, _) in found.items():
            position = self._position(channel)
            if not position.has_fetched:
                # Known but not handled, so that a later fetch can tell what has come backdated.
                live = {event.id for event in self._held.get(channel, ())}
                for event in events:
                    if event.created_at < self._since and event.id not in live:
                        position.add(event)
                position.has_fetched = True
            self._handle_new(channel, events)

    def on_caught_up(self, channels: Collection[str]) -> None:
        for channel in channels:
            self._handle_new(channel, self._held.pop(channel))

    def _handle_new(self, channel: str, events: list[Event]) -> None:
        for event in events:
            if event.id not in self._skip and self._position(channel).add(event):
                self._handle(channel, event)

    def _position(self, channel: str) -> _Progress:
        if channel not in self._positions:
            self._positions[channel] = _Progress(self._since)
        return self._positions[channel]
