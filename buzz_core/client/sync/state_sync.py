"""Keep a `RelayState` in step with its relay, across reconnections."""

from __future__ import annotations

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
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
_APPROVAL_HISTORY_SECONDS = 3600


class ChannelFollower(Protocol):
    """Receives the events of the channels that a `StateSync` follows."""

    live_kinds: Collection[int]

    def on_event(self, conversation: Conversation, event: Event) -> None: ...
    def on_app_data(self, event: Event) -> None: ...
    def on_joined(self, conversation: Conversation) -> None: ...

    async def catch_up(self, conversation: Conversation) -> None:
        """Fetch what was missed. Live delivery has already begun."""

    def mark_stale(self, channel: str) -> None:
        """There may be a gap in the channel from now on."""


class StateSync:
    def __init__(
        self,
        state: RelayState,
        follower: ChannelFollower,
        http: HttpClient,
        cache: Cache,
        shows_presence: bool,
    ) -> None:
        self.info = RelayInfo()
        self.first_error: BuzzError | None = None
        self.first_sync_done = asyncio.Event()
        """Set once the first attempt to connect has wholly succeeded, or failed."""
        self._state = state
        self._http = http
        self._cache = cache
        self._follower = follower
        self.shows_presence = shows_presence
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
            self.try_cache_write(partial(self._cache.save_records, records))
        for event in events:
            if event.kind == Kind.APP_DATA:
                self._follower.on_app_data(event)

    def refill_cache(self) -> None:
        """Fetch everything again for a cache that has been emptied."""
        self._is_refilling = True
        for channel in self._following:
            self._follower.mark_stale(channel)
        self._in_background(self._refill)

    async def _refill(self) -> None:
        await self.connection()
        self._cache.claim_for_relay(self.info.key or "")
        await self._read_directory()
        await self.read_channels()
        self._is_refilling = False
        for channel in list(self._following):
            if conversation := self._state.conversations.get(channel):
                await self._follower.catch_up(conversation)

    def _apply_live(self, conversation: Conversation, event: Event) -> None:
        if event.kind in _CHANNEL_RECORDS:
            self.apply(event)
        else:
            self._follower.on_event(conversation, event)
            line = SystemLine.parse(event) if event.kind == Kind.SYSTEM else None
            if line and line.report.type is SystemEventType.CHANNEL_DELETED:
                self._refresh_soon()

    async def read_channels(self) -> None:
        async with self._channels_lock:
            known = set(self._state.conversations)
            records = await self._http.query_all(channels.records(kinds=_CHANNEL_RECORDS))
            self.apply(*records)
            for gone in known - {channels.id_of_record(record) for record in records}:
                self._state.forget(gone)
                self._cache.forget(gone)
                self._stop_following(gone)

    async def follow(self, conversation: Conversation) -> None:
        """Return once the channel is live and caught up."""
        connection = await self.connection()
        task = self._following.get(conversation.id)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(self._start_following(connection, conversation))
            self._following[conversation.id] = task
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
                await self.follow_joined()
                self.first_sync_done.set()
                while not await connection.wait_closed(presence.HEARTBEAT_SECONDS):
                    await self._exchange_presence(connection)
                    if not self.info.supports(LIVE_DIRECTORY):
                        await self.read_channels()
                    await self.follow_joined()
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
        requests = approvals.addressed_to(me, int(time.time()) - _APPROVAL_HISTORY_SECONDS)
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

    async def follow_joined(self) -> None:
        """Follow the channels that we are in or have open, the open ones first."""
        for conversation in sorted(self._state.conversations.values(), key=lambda c: not c.loaded):
            is_listed = conversation.id in self._state.conversations
            if is_listed and (conversation.loaded or self._state.is_member(conversation)):
                await self.follow(conversation)

    async def _start_following(self, connection: Connection, conversation: Conversation) -> None:
        kinds = {*self._follower.live_kinds, *_CHANNEL_RECORDS, Kind.SYSTEM}
        await connection.subscribe(
            [tags.channel_filter(conversation.id, kinds, limit=0)],
            partial(self._apply_live, conversation),
            partial(self._was_unsubscribed, conversation.id),
        )
        await failures.retry_while_busy(partial(self._follower.catch_up, conversation), math.inf)
        self._state.notify(notifications.ChannelFollowed(conversation.id))

    def _stop_following(self, channel: str) -> None:
        self._following.pop(channel, None)
        self._follower.mark_stale(channel)

    def _was_unsubscribed(self, channel: str) -> None:
        self._stop_following(channel)
        self._refresh_soon()

    def _refresh_soon(self) -> None:
        self._in_background(self._refresh)

    async def _refresh(self) -> None:
        await self.read_channels()
        await self.follow_joined()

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

    def try_cache_write(self, write: Callable[[], None]) -> None:
        """What has arrived is shown even if the disk is full; the cache just falls behind."""
        try:
            write()
        except StorageError as error:
            log.warning("Could not cache: %s", error)
            for channel in self._following:
                self._follower.mark_stale(channel)


def _delays() -> Iterator[float]:
    """Seconds to wait before each new attempt; jittered, so that clients do not return as one."""
    delay = 0.25
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, 10)
