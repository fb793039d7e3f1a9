"""Keep a `RelayState` in step with its relay, across reconnections."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from buzz_core.batches import batched
from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.api.channel_pages import ChannelPages
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.channel_follower import ChannelFollower
from buzz_core.client.concurrency import run_together
from buzz_core.client.pausing import pause_if_due
from buzz_core.client.presence_sync import PresenceSync
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.storage.cache import Cache
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import (
    AccessRevoked,
    Banned,
    BuzzError,
    Refused,
    StorageError,
    Unreachable,
)
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.agents import approvals, decisions, directory, drafts, observer
from buzz_core.protocol.chat import channels, dms, presence, read_state
from buzz_core.protocol.chat.system import SystemEventType, SystemLine
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.relay_info import (
    GENEROUS_RATE,
    LIVE_DIRECTORY,
    PRESENCE_REPORTS,
    WORKFLOW_RUNS,
    RelayInfo,
)
from buzz_core.protocol.tasks import activity, reviews
from buzz_core.protocol.tasks import records as task_records
from buzz_core.waiting import wait_for_event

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
    Kind.PRIVATE_REMINDER,
)
_CHANNELS_PER_QUERY = 400
_RECORDS_AT_A_TIME = 100
_POLLED_CHANNELS_PER_SECOND = 100
_BANNED_PAUSE_SECONDS = 60
"""A ban can end or be lifted, and only another login shows that."""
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
        self.presence = PresenceSync(state, http)
        self.listeners: list[ChannelListener] = []
        self.also_wanted: list[Filter] = []
        """Further records to fetch and follow."""
        self.info = RelayInfo()
        self.pages = ChannelPages(http, lambda: self.info)
        self.first_error: BuzzError | None = None
        self.access_revoked: AccessRevoked | None = None
        """Set while the last attempt to connect ended in that."""
        self.first_sync_done = asyncio.Event()
        """Set once the first attempt to connect has wholly succeeded, or failed."""
        self._state = state
        self._http = http
        self._cache = cache
        self._connection: Connection | None = None
        self._tried = asyncio.Event()
        self._skips_pause = asyncio.Event()
        self._follower: ChannelFollower | None = None
        self._channels_lock = asyncio.Lock()
        self._listed_at = 0.0
        self._changed_channels: set[str] = set()
        self._rereading = asyncio.Lock()
        self._is_refilling = False
        self._refreshes: set[asyncio.Task[None]] = set()

    async def connection(self) -> Connection:
        await self._tried.wait()
        if self.access_revoked:
            raise copy(self.access_revoked)
        if self._connection is None:
            raise Unreachable(
                "You are offline, and this needs the relay. Try again once it is back."
            )
        return self._connection

    async def online_or_shut_out(self) -> None:
        """Wait out an outage. If we are shut out, the next attempt reports that."""
        changed = asyncio.Event()
        stop_listening = self._state.listen(lambda _: changed.set())
        try:
            while self._state.offline_reason and not self.access_revoked:
                changed.clear()
                await changed.wait()
        finally:
            stop_listening()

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
                self.access_revoked = error if isinstance(error, AccessRevoked) else None
                self._state.set_offline(str(error))
            finally:
                self._tried.set()
                self.first_sync_done.set()
            is_banned = isinstance(self.access_revoked, Banned)
            pause = _BANNED_PAUSE_SECONDS if is_banned else next(delays)
            await wait_for_event(self._skips_pause, pause)
            self._skips_pause.clear()

    def reconnect_now(self) -> None:
        """Skip the pause before the next attempt."""
        self._skips_pause.set()

    def apply(self, *events: Event) -> None:
        """Apply and cache events that belong to no timeline."""
        with self._state.notifying_once():
            changed = [event for event in events if self._state.apply(event)]
        uncached = events if self._is_refilling else changed
        if records := [event for event in uncached if event.kind in _CACHED_RECORDS]:
            try:
                self._cache.save_records(records)
            except StorageError as error:  # What has arrived is shown even if the disk is full.
                log.warning("Could not cache: %s", error)

    async def _apply_many(self, events: Sequence[Event]) -> None:
        with self._state.notifying_once():
            for number, batch in enumerate(batched(events, _RECORDS_AT_A_TIME)):
                if number:
                    await pause_if_due()
                self.apply(*batch)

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
            self._reread_soon([channel])

    async def refresh(self) -> None:
        """Fetch the channels again, and follow any new ones."""
        await self.read_channels()
        await self.follow(*self._to_follow(self._state.conversations))

    async def read_channels(self, *only: str) -> None:
        """Fetch the records of these channels, or of all. Forget those that have none."""
        async with self._channels_lock:
            state = self._state
            known = state.conversations.keys() & only if only else set(state.conversations)
            wanted = channels.records(*only, kinds=_CHANNEL_RECORDS)
            records = await self.pages.records(wanted, known=state.records_of(known))
            # The members first, so that a new channel is never shown without them.
            await self._apply_many(sorted(records, key=lambda x: x.kind == Kind.CHANNEL))
            with state.notifying_once():
                for gone in known - {channels.id_of_record(record) for record in records}:
                    state.forget(gone)
                    self._cache.forget(gone)
                    if self._follower:
                        self._follower.drop(gone)
                    await pause_if_due()
            if not only:
                self._listed_at = time.monotonic()

    @property
    def least_interval(self) -> float:
        """The seconds between two looks at every channel, so that many cost no more than a few."""
        return len(self._state.conversations) / _POLLED_CHANNELS_PER_SECOND

    @property
    def polled(self) -> Collection[str]:
        """The followed channels that the relay does not deliver live."""
        return self._follower.polled if self._follower else ()

    def is_following(self, channel: str) -> bool:
        return self._follower is not None and channel in self._follower

    async def follow(self, *channel_ids: str) -> None:
        """Return once the events of these channels are delivered live, or are left to polls."""
        await self.connection()
        assert self._follower, "a connection has one"
        self._start_following(channel_ids)
        await self._follower.wait_for(channel_ids)

    async def _stay_connected(self) -> None:
        # Late: the first frame is drawn from the cache.
        from buzz_core.client.transport.connection import Connection

        self.info = await self._http.info()
        if not self._cache.claim_for_relay(self.info.key or "", self.info.former_keys):
            self._state.reset()
        paced = not self.info.supports(GENEROUS_RATE)
        async with Connection.open(self._http.relay, self._http.identity, paced) as connection:
            try:
                await self._subscribe_globally(connection)
                await run_together(
                    self._read_directory(), self.read_channels(), self._read_others()
                )
                await run_together(self._read_drafts(), self._read_approvals())  # By who owns whom.
                self._connection, self.access_revoked = connection, None
                self._follower = self._new_follower(connection)
                self._in_background(self._follower.run)
                self._tried.set()
                self._state.set_offline(None)
                await run_together(
                    self.follow(*self._to_follow(self._state.conversations)),
                    self._start_presence(connection),
                    self._read_tasks(),
                )
                self.first_sync_done.set()
                while not await connection.wait_closed(presence.HEARTBEAT_SECONDS):
                    await self._renew_presence(connection)
                    is_due = time.monotonic() > self._listed_at + self.least_interval
                    if is_due and not self.info.supports(LIVE_DIRECTORY):
                        await self.read_channels()
                    self._start_following(self._to_follow(self._state.conversations))
                    await self._check_shared_tasks()
                if connection.ban:
                    raise connection.ban
            finally:
                if self._follower:
                    self._follower.close()
                self._connection = self._follower = None
                for task in self._refreshes:
                    task.cancel()
                self._changed_channels.clear()
                for conversation in self._state.conversations.values():
                    conversation.is_current = False

    async def _subscribe_globally(self, connection: Connection) -> None:
        """In several requests, since one takes only ten filters."""
        me = self._state.me
        kinds = [Kind.PROFILE, Kind.STATUS, Kind.MANAGED_AGENT]
        if self.info.supports(LIVE_DIRECTORY):
            kinds += (*_CHANNEL_RECORDS, Kind.MEMBER_CHANGE)
        mine = [read_state.of(me), dms.hidden_by(me), observer.frames_for(me)]
        if self.info.supports(WORKFLOW_RUNS):
            mine.append(workflows.approvals_for(me, int(time.time()) - workflows.MAX_WAIT_SECONDS))
        live = [Filter(kinds=kinds), drafts.dismissals_by(me), drafts.addressed_to(me)]
        live.append(decisions.with_rules_for(me))
        requests = [
            connection.subscribe([members.notices_for(me)], self._on_notice),
            connection.subscribe([*_live_only(live), *mine], self.apply),
        ]
        if not self._http.identity.attestation:  # An agent owns no agents, and lists no tasks.
            owners = [approvals.addressed_to(me, 0), decisions.made_by(me)]
            owners += (each.readable_by(me) for each in (task_records, activity, reviews))
            requests.append(connection.subscribe(_live_only(owners), self.apply))

        async def subscribe_if_known(wanted: Filter) -> None:
            with suppress(Refused):  # An older relay may not know the kind.
                await connection.subscribe(_live_only([wanted]), self.apply)

        await run_together(*requests, *map(subscribe_if_known, self.also_wanted))

    async def _read_others(self) -> None:
        for wanted in self.also_wanted:
            with suppress(Refused):
                self.apply(*await self._http.query_all(wanted))

    async def _read_drafts(self) -> None:
        me = self._state.me
        if senders := self._state.own_agents():
            for wanted in (drafts.dismissals_by(me), drafts.addressed_to(me, senders)):
                self.apply(*await self._http.query_all(wanted))

    async def _read_approvals(self) -> None:
        if self._http.identity.attestation:
            return
        state = self._state
        known = state.approvals.open()
        events = await ApprovalApi(self._http).waiting(state.own_agents())
        self.apply(*events)
        if known:
            records = filter(approvals.is_request, events)
            listed = [approvals.Approval.decrypt(x, self._http.identity.keys) for x in records]
            state.drop_approvals(
                x for x in state.approvals.open() if x in known and x not in listed
            )

    async def _read_tasks(self) -> None:
        """Fetch the open ones with their reviews, and any that may have ended unseen."""
        if self._http.identity.attestation:
            return
        tasks, api = self._state.tasks, TaskApi(self._http)
        known = [task for task in tasks.all() if task.is_open or task.owner != self._state.me]
        versions = tasks.versions_of(known)
        events = await api.listed(is_open=True, also={task.checkout for task in known})
        self.apply(*events)
        tasks.drop_missing(versions, events)
        self.apply(*await api.reviews_of({x.checkout for x in tasks.all() if x.is_open}))

    async def _check_shared_tasks(self) -> None:
        """The record that ends my share in a task is not addressed to me, so it is not live."""
        shared = (x for x in self._state.tasks.all() if x.is_open and x.owner != self._state.me)
        self.apply(*await TaskApi(self._http).of_checkouts({task.checkout for task in shared}))

    async def _read_directory(self) -> None:
        wanted = (profiles.of(), profiles.statuses(), directory.directory())
        known = self._state.people.records.values()
        await self._apply_many(await self.pages.records(*wanted, known=known))

    async def _start_presence(self, connection: Connection) -> None:
        if self.shows_presence:
            await self.presence.announce(connection)
        await self.presence.start(connection, is_reported=self.info.supports(PRESENCE_REPORTS))
        self._in_background(partial(self.presence.keep_following, connection))

    async def _renew_presence(self, connection: Connection) -> None:
        if self.shows_presence:
            await self.presence.announce(connection)
        await self.presence.poll()

    def _new_follower(self, connection: Connection) -> ChannelFollower:
        records = () if self.info.supports(LIVE_DIRECTORY) else _CHANNEL_RECORDS
        return ChannelFollower(
            connection,
            self.info,
            {*self.live_kinds, *records, Kind.SYSTEM},
            in_groups=self.pages.has_labels,
            on_event=self._apply_live,
            on_gap=self._on_gap,
            on_ended=self._on_unsubscribed,
        )

    def _to_follow(self, channel_ids: Collection[str]) -> list[str]:
        """Return those that we are in or have open: first the open ones, then direct messages."""
        listed = filter(None, map(self._state.conversations.get, channel_ids))
        wanted = (
            x
            for x in listed
            if x.loaded
            or (self._state.is_member(x) and not (x.channel.archived and x.is_huddle_room))
        )
        return [x.id for x in sorted(wanted, key=lambda x: (not x.loaded, not x.is_direct))]

    def _start_following(self, channel_ids: Collection[str]) -> None:
        if self._follower:
            for channel in channel_ids:
                conversation = self._state.conversations.get(channel)
                self._follower.add(channel, is_open=bool(conversation and conversation.loaded))

    def _on_gap(self, channel: str) -> None:
        for listener in self.listeners:
            listener.add_gap(channel)

    def _on_unsubscribed(self, channel_ids: Collection[str]) -> None:
        for conversation in filter(None, map(self._state.conversations.get, channel_ids)):
            conversation.is_current = False
        self._reread_soon(channel_ids)

    def _on_notice(self, notice: Event) -> None:
        if channel := tags.channel_of(notice):
            self._reread_soon([channel])
        else:
            self._in_background(self.refresh)

    def _reread_soon(self, channel_ids: Collection[str]) -> None:
        """Those that change during one request share the next."""
        if not self._changed_channels:
            self._in_background(self._reread)
        self._changed_channels.update(channel_ids)

    async def _reread(self) -> None:
        async with self._rereading:
            changed = list(self._changed_channels)
            self._changed_channels.clear()
            for batch in batched(changed, _CHANNELS_PER_QUERY):
                await self.read_channels(*batch)
            self._start_following(self._to_follow(changed))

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


def _live_only(filters: list[Filter]) -> list[Filter]:
    return [replace(each, limit=0) for each in filters]


def _delays() -> Iterator[float]:
    """Seconds to wait before each new attempt; jittered, so that clients do not return as one."""
    delay = 0.25
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, 10)
