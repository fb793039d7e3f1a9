"""Read marks: stored in the cache, and shared with my other machines through the relay."""

import asyncio
import logging
from contextlib import suppress

from buzz_core.client.live_client import CLOSE_SECONDS, LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.storage.cache import Cache
from buzz_core.errors import BuzzError, StorageError
from buzz_core.nostr import Event
from buzz_core.protocol.chat import read_state
from buzz_core.protocol.tags import Order

log = logging.getLogger(__name__)

DEBOUNCE_SECONDS = 5
_END_OF_SECOND = 1000


class ReadMarks:
    def __init__(self, client: LiveClient, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._keys = client.identity.keys
        self._on_relay: dict[str, int] = {}
        self._last_shared_at = 0
        self._changed = asyncio.Event()
        for channel, mark in cache.read_marks().items():
            client.state.set_read_mark(channel, mark)
        client.state.listen(self._on_notification)

    def advance(self, channel: str, mark: Order) -> None:
        if self._client.state.set_read_mark(channel, mark):
            with suppress(StorageError):  # On a full disk the mark still holds until we quit.
                self._cache.save_read_mark(channel, mark)
            self._changed.set()

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.AppDataArrived):
            self._merge(notification.event)

    def _merge(self, record: Event) -> None:
        """Merge a record from any installation of mine."""
        marks = read_state.parse(record, self._keys)
        is_ours = bool(marks) and read_state.is_from(record, self._cache.installation_id)
        if is_ours:
            self._last_shared_at = max(self._last_shared_at, record.created_at)
        for channel, seconds in marks.items():
            self._on_relay[channel] = max(seconds, self._on_relay.get(channel, 0))
            if not is_ours:  # The cache has our own marks to the millisecond.
                self.advance(channel, (seconds, _END_OF_SECOND, ""))

    async def run(self) -> None:
        self._changed.set()  # Marks may be left from a run that ended offline.
        while await self._changed.wait():
            await asyncio.sleep(DEBOUNCE_SECONDS)
            self._changed.clear()
            try:
                await self._share()
            except BuzzError as error:
                log.info("Could not share read marks: %s", error)
                self._changed.set()

    async def share_before_closing(self) -> None:
        with suppress(BuzzError, TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._share()

    async def _share(self) -> None:
        marks = {channel: mark[0] for channel, mark in self._cache.read_marks().items()}
        if any(seconds > self._on_relay.get(channel, 0) for channel, seconds in marks.items()):
            record = read_state.record(self._keys, self._cache.installation_id, marks)
            shared = await self._client.publish(record.replacing(self._last_shared_at))
            self._last_shared_at = shared.created_at
            self._on_relay |= marks
