"""Keep a `Model` in step with its relay, across reconnections."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial

from buzz_core.client import notices
from buzz_core.client.bridge import Bridge
from buzz_core.client.connection import Connection
from buzz_core.client.conversation import Conversation
from buzz_core.client.model import Model
from buzz_core.errors import BuzzError, Refused, Unreachable
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import (
    agents,
    approvals,
    canvas,
    channels,
    members,
    presence,
    profiles,
    tags,
)
from buzz_core.protocol.kinds import TIMELINE_KINDS, Kind
from buzz_core.protocol.relay_info import LIVE_DIRECTORY, RelayInfo
from buzz_core.protocol.system import Happening, SystemLine

log = logging.getLogger(__name__)

PAGE = 200
_RECORD_KINDS = (Kind.CHANNEL, Kind.MEMBERS)
_LIVE_KINDS = TIMELINE_KINDS | {Kind.CANVAS, Kind.TYPING, *_RECORD_KINDS}
# A relay takes events dated up to 15 minutes either side of its clock.
_OVERLAP_SECONDS = 1800
_KEYS_PER_QUERY = 1000
_APPROVAL_HISTORY_SECONDS = 3600


class Sync:
    def __init__(self, model: Model, bridge: Bridge) -> None:
        self.info = RelayInfo()
        self._model = model
        self._bridge = bridge
        self._connection: Connection | None = None
        self._followed: set[str] = set()
        self._channels_lock = asyncio.Lock()
        self._history_lock = asyncio.Lock()
        self._refreshes: set[asyncio.Task[None]] = set()

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise Unreachable("You are offline, and buzz-tui is reconnecting. Try again shortly.")
        return self._connection

    async def run(self, ready: asyncio.Event, revive: Callable[[], Awaitable[None]] | None) -> None:
        """Stay connected for ever. Only a failure before `ready` is raised."""
        delays = _delays()
        while True:
            try:
                if revive and ready.is_set():
                    await revive()
                await self._stay_connected(ready)
                delays = _delays()
                self._model.set_offline("The connection was lost; reconnecting.")
            except BuzzError as error:
                if not ready.is_set():
                    raise
                self._model.set_offline(str(error))
            await asyncio.sleep(next(delays))

    async def refresh_channels(self) -> None:
        """Read the channel list afresh, and follow the channels that we are in or have open."""
        async with self._channels_lock:
            known = set(self._model.conversations)
            records = await self._bridge.query_all(channels.records(kinds=_RECORD_KINDS))
            for record in records:
                self._model.take(record)
            for gone in known - {channels.id_of_record(record) for record in records}:
                self._model.forget(gone)
                self._followed.discard(gone)
            for conversation in list(self._model.conversations.values()):
                if conversation.loaded or self._model.is_member(conversation):
                    await self._follow(conversation)

    async def load_older(self, conversation: Conversation) -> None:
        """Load the newest history, or what comes before the part already loaded."""
        async with self._history_lock:
            await self._follow(conversation)
            shown = len(conversation.timeline())
            if not conversation.loaded:
                self._fold(conversation, await self._bridge.query(canvas.newest(conversation.id)))
            # A page may hold only replies and reactions, which add no line to the timeline.
            while not conversation.complete and len(conversation.timeline()) < shown + PAGE // 4:
                wanted = tags.channel_filter(conversation.id, TIMELINE_KINDS, PAGE)
                oldest = conversation.oldest
                page = await self._bridge.query(wanted.older_than(oldest) if oldest else wanted)
                conversation.complete = not page or page[-1] == oldest
                conversation.oldest = page[-1] if page else oldest
                self._fold(conversation, page)
            conversation.loaded = True
            self._model.tell(notices.ConversationChanged(conversation.id))

    async def refresh_canvas(self, conversation: Conversation) -> None:
        self._fold(conversation, await self._bridge.query(canvas.newest(conversation.id)))
        self._model.tell(notices.ConversationChanged(conversation.id))

    async def _stay_connected(self, ready: asyncio.Event) -> None:
        self.info = await self._bridge.info()
        async with Connection.open(self._bridge.relay, self._bridge.identity) as connection:
            self._connection = connection
            self._followed.clear()
            try:
                await self._subscribe_globally(connection)
                await self.refresh_channels()
                await self._exchange_presence()
                self._model.set_offline(None)
                ready.set()
                while not await connection.wait_closed(presence.HEARTBEAT_SECONDS):
                    await self._exchange_presence()
                    if not self.info.supports(LIVE_DIRECTORY):
                        await self.refresh_channels()
            finally:
                self._connection = None
                for refresh in self._refreshes:
                    refresh.cancel()

    async def _subscribe_globally(self, connection: Connection) -> None:
        me = self._model.me
        await connection.subscribe([members.notices_for(me)], lambda _: self._refresh_soon())
        kinds = [Kind.PROFILE, Kind.MANAGED_AGENT, Kind.PRESENCE]
        if self.info.supports(LIVE_DIRECTORY):
            kinds += _RECORD_KINDS
        requests = approvals.addressed_to(me, int(time.time()) - _APPROVAL_HISTORY_SECONDS)
        await connection.subscribe([Filter(kinds=kinds, limit=0), requests], self._model.take)
        for wanted in (profiles.of(), agents.directory()):
            for record in await self._bridge.query_all(wanted):
                self._model.take(record)

    async def _exchange_presence(self) -> None:
        online = self._bridge.identity.sign(presence.announce(presence.Status.ONLINE))
        await self.connection.publish(online)
        # A client that dies says no goodbye, so only a snapshot shows that it has gone.
        before = self._model.people.statuses
        keys = list({self._model.me, *self._model.people.records})
        snapshot = {
            key: presence.status_of(entry)
            for start in range(0, len(keys), _KEYS_PER_QUERY)
            for entry in await self._bridge.query(
                presence.snapshot_of(keys[start:][:_KEYS_PER_QUERY])
            )
            for key in tags.people_of(entry)
        }
        heard_meanwhile = self._model.people.statuses.items() - before.items()
        self._model.set_statuses(snapshot | dict(heard_meanwhile))

    async def _follow(self, conversation: Conversation) -> None:
        if conversation.id in self._followed:
            return
        connection, since = self.connection, conversation.newest_time - _OVERLAP_SECONDS
        self._followed.add(conversation.id)
        try:
            await connection.subscribe(
                [tags.channel_filter(conversation.id, _LIVE_KINDS, limit=0)],
                partial(self._take_live, conversation),
                partial(self._unfollowed, conversation.id),
            )
        except BaseException:
            self._followed.discard(conversation.id)
            raise
        if conversation.loaded:
            missed = tags.channel_filter(conversation.id, TIMELINE_KINDS)
            self._fold(
                conversation, await self._bridge.query_all(replace(missed, since=max(since, 0)))
            )
            await self.refresh_canvas(conversation)
        self._model.tell(notices.ChannelFollowed(conversation.id))

    def _take_live(self, conversation: Conversation, event: Event) -> None:
        self._model.take_live(conversation, event)
        line = SystemLine.parse(event) if event.kind == Kind.SYSTEM else None
        if line and line.report.type is Happening.CHANNEL_DELETED:
            self._refresh_soon()

    def _unfollowed(self, channel: str) -> None:
        self._followed.discard(channel)
        self._refresh_soon()

    def _refresh_soon(self) -> None:
        async def refresh() -> None:
            try:
                await self.refresh_channels()
            except (Refused, Unreachable) as error:
                log.warning("Could not refresh the channel list: %s", error)

        task = asyncio.create_task(refresh())
        self._refreshes.add(task)
        task.add_done_callback(self._refreshes.discard)

    @staticmethod
    def _fold(conversation: Conversation, events: list[Event]) -> None:
        for event in reversed(events):
            conversation.fold(event)


def _delays() -> Iterator[float]:
    """Seconds to wait before each new attempt; jittered, so that clients do not return as one."""
    delay = 0.25
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, 10)
