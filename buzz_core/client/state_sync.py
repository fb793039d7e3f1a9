"""Keep a `RelayState` in step with its relay, across reconnections."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.storage.cache import Cache
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError, StorageError, Unreachable
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.agents import approvals, directory, drafts, observer
from buzz_core.protocol.chat import channels, dms, presence, read_state
from buzz_core.protocol.chat.system import SystemEventType, SystemLine
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.relay_info import GENEROUS_RATE, LIVE_DIRECTORY, WORKFLOW_RUNS, RelayInfo

if TYPE_CHECKING:
    from buzz_core.client.transport.connection import Connection

log = logging.getLogger(__name__)

_CHANNEL_RECORDS = (Kind.CHANNEL, Kind.MEMBERS)
_CACHED_RECORDS = (
    *_CHANNEL_RECORDS,
    Kind.PROFILE,
    Kind.STATUS,
    Kind.MANAGED_AGENT,
    Kind.HIDDEN_DMS,
)
_KEYS_PER_QUERY = 1000
_FRAME_OVERHEAD_BYTES = len('["EVENT",]')


class ChannelListener(Protocol):
    """Hears of the channels that a `StateSync` follows. `Subscription` is the one there is."""

    def on_live_event(self, channel: str, event: Event) -> None: ...

    def add_gap(self, channel: str) -> None:
        """Live delivery is about to begin or resume, and will not bring earlier events."""


class StateSync:
    def __init__(
        self,
        state: RelayState,
        http: HttpClient,
        cache: Cache,
        live_kinds: Collection[int],
        shows_presence: bool,
    ) -> None:
        self.live_kinds = live_kinds
        self.shows_presence = shows_presence
        self.listeners: list[ChannelListener] = []
        self.info = RelayInfo()
        self.first_error: BuzzError | None = None
        self.first_sync_done = asyncio.Event()
        """Set once the first attempt to connect has wholly succeeded, or failed."""
        self._state = state
        self._http = http
        self._cache = cache
        self._connection: Connection | None = None
        self._tried = asyncio.Event()
        self._following: dict[str, asyncio.Task[None]] = {}
        self._channels_lock = asyncio.Lock()
        self._is_refilling = False
        self._refreshes: set[asyncio.Task[None]] = set()

    async def connection(self) -> Connection:
        await self._tried.wait()
        if self._connection is None:
            raise Unreachable(
                "You are offline, and this needs the relay. Try again once it is back."
            )
        return self._connection

    async def send(self, event: Event) -> None:
        connection = await self.connection()
        if len(event.to_json()) + _FRAME_OVERHEAD_BYTES > self.info.frame_bytes:
            await self._http.publish(event)  # The socket would be closed on us.
        else:
            await connection.publish(event)

    async def run(self, prepare: Callable[[], Awaitable[None]] | None) -> None:
        delays = _delays()
        while True:
            try:
                if prepare:
                    await prepare()
                await self._stay_connected()
                delays = _delays()
                self._state.set_offline("The connection was lost; reconnecting.")
            except BuzzError as error:
                if not self.first_sync_done.is_set():
                    self.first_error = error
                self._state.set_offline(str(error))
            finally:
                self._tried.set()
                self.first_sync_done.set()
            await asyncio.sleep(next(delays))

    def apply(self, *events: Event) -> None:
        """Apply and cache events that belong to no timeline."""
        changed = [event for event in events if self._state.apply(event)]
        uncached = events if self._is_refilling else changed
        if records := [event for event in uncached if event.kind in _CACHED_RECORDS]:
            try:
                self._cache.save_records(records)
            except StorageError as error:  # What has arrived is shown even if the disk is full.
                log.warning("Could not cache: %s", error)

    def refill_cache(self) -> None:
        """Fetch the people and channels again, for a cache that has been emptied."""
        self._is_refilling = True
        self._in_background(self._refill)

    async def _refill(self) -> None:
        await self.connection()
        self._cache.claim_for_relay(self.info.key or "")
        await self._read_directory()
        await self.read_channels()
        self._is_refilling = False

    def _apply_live(self, channel: str, event: Event) -> None:
        if event.kind in _CHANNEL_RECORDS:
            self.apply(event)
        elif event.kind in self.live_kinds:
            for listener in self.listeners:
                listener.on_live_event(channel, event)
        line = SystemLine.parse(event) if event.kind == Kind.SYSTEM else None
        if line and line.report.type is SystemEventType.CHANNEL_DELETED:
            self._refresh_soon()

    async def refresh(self) -> None:
        """Fetch the channels again, and follow any new ones."""
        await self.read_channels()
        await self._follow_joined()

    async def read_channels(self) -> None:
        async with self._channels_lock:
            known = set(self._state.conversations)
            records = await self._http.query_all(channels.records(kinds=_CHANNEL_RECORDS))
            self.apply(*records)
            for gone in known - {channels.id_of_record(record) for record in records}:
                self._state.forget(gone)
                self._cache.forget(gone)
                self._stop_following(gone)

    def is_following(self, channel: str) -> bool:
        return channel in self._following

    async def follow(self, channel: str) -> None:
        """Return once the channel's events are delivered live."""
        connection = await self.connection()
        task = self._following.get(channel)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(self._start_following(connection, channel))
            self._following[channel] = task
            for listener in self.listeners:  # First, so that no live event passes for complete.
                listener.add_gap(channel)
        await asyncio.wait([task])
        if task.cancelled():
            raise Unreachable("The connection was lost. Try again once it is back.")
        task.result()

    async def _stay_connected(self) -> None:
        # Late, like aiohttp: the first frame is drawn from the cache.
        from buzz_core.client.transport.connection import Connection

        self.info = await self._http.info()
        if not self._cache.claim_for_relay(self.info.key or ""):
            self._state.reset()
        paced = not self.info.supports(GENEROUS_RATE)
        async with Connection.open(self._http.relay, self._http.identity, paced) as connection:
            try:
                await self._subscribe_globally(connection)
                await self.read_channels()
                self._connection = connection
                self._tried.set()
                self._state.set_offline(None)
                await self._exchange_presence(connection)
                await self._follow_joined()
                self.first_sync_done.set()
                while not await connection.wait_closed(presence.HEARTBEAT_SECONDS):
                    await self._exchange_presence(connection)
                    if not self.info.supports(LIVE_DIRECTORY):
                        await self.read_channels()
                    await self._follow_joined()
            finally:
                self._connection = None
                for task in (*self._refreshes, *self._following.values()):
                    task.cancel()
                for channel in list(self._following):
                    self._stop_following(channel)

    async def _subscribe_globally(self, connection: Connection) -> None:
        me = self._state.me
        await connection.subscribe([members.notices_for(me)], lambda _: self._refresh_soon())
        kinds = [Kind.PROFILE, Kind.STATUS, Kind.MANAGED_AGENT, Kind.PRESENCE]
        if self.info.supports(LIVE_DIRECTORY):
            kinds += _CHANNEL_RECORDS
        requests = approvals.addressed_to(me, int(time.time()) - approvals.MAX_WAIT_SECONDS)
        mine = [requests, read_state.of(me), dms.hidden_by(me), observer.frames_for(me)]
        if self.info.supports(WORKFLOW_RUNS):
            mine.append(workflows.approvals_for(me, int(time.time()) - workflows.MAX_WAIT_SECONDS))
        live = [Filter(kinds=kinds), drafts.dismissals_by(me), drafts.addressed_to(me)]
        await connection.subscribe([*(replace(each, limit=0) for each in live), *mine], self.apply)
        await self._read_directory()
        if senders := [each.key for each in self._state.people.agents() if each.owner == me]:
            for wanted in (drafts.dismissals_by(me), drafts.addressed_to(me, senders)):
                self.apply(*await self._http.query_all(wanted))

    async def _read_directory(self) -> None:
        for wanted in (profiles.of(), profiles.statuses(), directory.directory()):
            self.apply(*await self._http.query_all(wanted))

    async def _exchange_presence(self, connection: Connection) -> None:
        online = self._http.identity.sign(presence.announce(presence.PresenceStatus.ONLINE))
        if self.shows_presence:
            await failures.retry_while_busy(partial(connection.publish, online))
        # A client that crashes sends no offline status, so only a snapshot shows that it left.
        before = self._state.people.statuses
        keys = list({self._state.me, *self._state.people.records})
        snapshot = {
            key: presence.status_of(entry)
            for start in range(0, len(keys), _KEYS_PER_QUERY)
            for entry in await self._http.query(
                presence.snapshot_of(keys[start : start + _KEYS_PER_QUERY])
            )
            for key in tags.people_of(entry)
        }
        changed_meanwhile = self._state.people.statuses.items() - before.items()
        self._state.set_statuses(snapshot | dict(changed_meanwhile))

    async def _follow_joined(self) -> None:
        """Follow the channels that we are in or have open, the open ones first."""
        for conversation in sorted(self._state.conversations.values(), key=lambda c: not c.loaded):
            is_listed = conversation.id in self._state.conversations
            if is_listed and (conversation.loaded or self._state.is_member(conversation)):
                await self.follow(conversation.id)

    async def _start_following(self, connection: Connection, channel: str) -> None:
        kinds = {*self.live_kinds, *_CHANNEL_RECORDS, Kind.SYSTEM}
        await connection.subscribe(
            [tags.channel_filter(channel, kinds, limit=0)],
            partial(self._apply_live, channel),
            partial(self._on_unsubscribed, channel),
        )

    def _stop_following(self, channel: str) -> None:
        self._following.pop(channel, None)
        if conversation := self._state.conversations.get(channel):
            conversation.is_current = False

    def _on_unsubscribed(self, channel: str) -> None:
        self._stop_following(channel)
        self._refresh_soon()

    def _refresh_soon(self) -> None:
        self._in_background(self.refresh)

    def _in_background(self, fetch: Callable[[], Awaitable[None]]) -> None:
        """A failure is only logged, since the next connection fetches everything again."""

        async def refresh() -> None:
            try:
                await fetch()
            except BuzzError as error:
                log.warning("Could not refresh from the relay: %s", error)

        task = asyncio.create_task(refresh())
        self._refreshes.add(task)
        task.add_done_callback(self._refreshes.discard)


def _delays() -> Iterator[float]:
    """Seconds to wait before each new attempt; jittered, so that clients do not return as one."""
    delay = 0.25
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, 10)
