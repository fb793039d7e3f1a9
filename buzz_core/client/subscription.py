"""Receive channels' events with no gaps: live, and fetched after each reconnect."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Protocol

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.transport import relay_clock
from buzz_core.client.transport.relay_clock import OVERLAP_SECONDS
from buzz_core.errors import Refused, Unreachable
from buzz_core.nostr import Event
from buzz_core.protocol import tags

log = logging.getLogger(__name__)

_POLL_OVERLAP_SECONDS = 120  # A poll allows for less backdating than a fetch after a gap.


class Subscriber(Protocol):
    """Takes a subscription's events, and remembers how far it has read."""

    def since(self, channel: str) -> int:
        """Return the date to fetch from after a gap. It must allow for backdated events."""

    def on_event(self, channel: str, event: Event, *, is_live: bool) -> None:
        """Handle an event. The same one may come more than once."""

    def on_gap(self, channel: str) -> None:
        """Events may have been missed. `on_caught_up` follows."""

    async def on_caught_up(self, channel: str, as_of: int) -> None:
        """All that the relay had at `as_of`, by its clock, has been passed to `on_event`."""

    async def on_polled(self, channel_ids: list[str], as_of: int) -> None:
        """The same, after a poll."""


class Subscription:
    """Delivers the client's `live_kinds` at least once, from the channels that it follows.

    `only` narrows that to some of them. `poll_seconds` adds a poll, as a fallback.
    """

    def __init__(
        self,
        client: LiveClient,
        subscriber: Subscriber,
        *,
        only: Collection[str] = (),
        poll_seconds: float | None = None,
    ) -> None:
        self.caught_up = asyncio.Event()
        """Set once all that was stored before the start has been delivered."""
        self._client = client
        self._subscriber = subscriber
        self._only = only
        self._poll_seconds = poll_seconds
        self._polled_at = relay_clock.now(client.relay)
        self._gaps: list[str] = []
        self._has_gaps = asyncio.Event()

    def has_gap(self, channel: str) -> bool:
        """Whether the channel waits for a fetch that has not yet begun."""
        return channel in self._gaps

    async def run(self) -> None:
        """Run until cancelled, or until the subscriber raises. A slow fetch delays nothing live."""
        state = self._client.state
        queue: asyncio.Queue[notifications.Notification] = asyncio.Queue()
        stop_listening = state.listen(queue.put_nowait)
        for conversation in state.conversations.values():
            is_joined = state.is_member(conversation) and not conversation.channel.archived
            if (is_joined or conversation.loaded) and self._wants(conversation.id):
                self._add_gap(conversation.id)
        tasks = [asyncio.create_task(job) for job in (self._deliver_live(queue), self._backfill())]
        try:
            await asyncio.gather(*tasks)
        finally:
            stop_listening()
            for task in tasks:
                task.cancel()

    async def _deliver_live(self, queue: asyncio.Queue[notifications.Notification]) -> None:
        while True:
            match await queue.get():
                case notifications.EventReceived(channel, event) if self._wants(channel):
                    self._subscriber.on_event(channel, event, is_live=True)
                case notifications.ChannelFollowed(channel) if self._wants(channel):
                    self._add_gap(channel)

    def _wants(self, channel: str) -> bool:
        return not self._only or channel in self._only

    def _add_gap(self, channel: str) -> None:
        if channel not in self._gaps:
            self._gaps.append(channel)
        self._has_gaps.set()
        self._subscriber.on_gap(channel)

    async def _backfill(self) -> None:
        last_poll = time.monotonic()
        while True:
            self._has_gaps.clear()
            try:
                await self._fill_gaps()
                self.caught_up.set()
                if self._poll_seconds and time.monotonic() >= last_poll + self._poll_seconds:
                    last_poll = time.monotonic()
                    await self._poll()
            except (Refused, Unreachable) as error:
                log.info("Could not catch up: %s", error)
                await asyncio.sleep(1)
                await self._client.state.online()
                continue
            wait = last_poll + self._poll_seconds - time.monotonic() if self._poll_seconds else None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._has_gaps.wait()

    async def _fill_gaps(self) -> None:
        client = self._client
        while self._gaps:
            channel = self._gaps.pop(0)
            began = relay_clock.now(client.relay)
            try:
                if channel in client.state.conversations:
                    since = self._subscriber.since(channel)
                    for event in await client.queries.events_since(
                        [channel], client.live_kinds, since
                    ):
                        self._subscriber.on_event(channel, event, is_live=False)
                await self._subscriber.on_caught_up(channel, began)
            except (Refused, Unreachable):
                self._add_gap(channel)
                raise

    async def _poll(self) -> None:
        """An open socket does not prove that anything is being delivered on it."""
        client = self._client
        began = relay_clock.now(client.relay)
        await client.refresh()
        await self._fill_gaps()
        ids = [each.id for each in client.state.joined() if self._wants(each.id)]
        earliest = min(map(self._subscriber.since, ids), default=0)
        since = max(earliest, self._polled_at - _POLL_OVERLAP_SECONDS)
        for event in await client.queries.events_since(ids, client.live_kinds, since):
            if channel := tags.channel_of(event):
                self._subscriber.on_event(channel, event, is_live=False)
        self._polled_at = began
        await self._subscriber.on_polled(ids, began)


class _Position:
    """How far one channel has been read, and which recent events have been seen."""

    def __init__(self, since: int) -> None:
        self.since = since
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

    def on_event(self, channel: str, event: Event, *, is_live: bool) -> None:
        if is_live and channel in self._held:
            self._held[channel].append(event)
        elif event.id not in self._skip and self._position(channel).add(event):
            self._handle(channel, event)

    def on_gap(self, channel: str) -> None:
        self._held.setdefault(channel, [])

    async def on_caught_up(self, channel: str, as_of: int) -> None:
        for event in self._held.pop(channel, []):
            self.on_event(channel, event, is_live=True)

    async def on_polled(self, channel_ids: list[str], as_of: int) -> None:
        pass

    def _position(self, channel: str) -> _Position:
        return self._positions.setdefault(channel, _Position(self._since))
