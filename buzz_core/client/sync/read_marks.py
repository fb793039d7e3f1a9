"""Read marks: stored in the cache, and shared with my other machines through the relay."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from buzz_core.client.live_client import CLOSE_SECONDS, LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.mark_table import AHEAD, HERE, Marks
from buzz_core.client.storage.cache import Cache
from buzz_core.client.sync.message_placer import AHEAD_SECONDS, now_at
from buzz_core.errors import BuzzError, StorageError
from buzz_core.nostr import Event
from buzz_core.protocol.chat import read_state
from buzz_core.protocol.chat.read_state import MESSAGE, START
from buzz_core.protocol.tags import Order

log = logging.getLogger(__name__)

DEBOUNCE_SECONDS = 5
_CHECK_SECONDS = 1
_END_OF_SECOND = 1000
_NO_RECORD: tuple[int, dict[str, int]] = (0, {})


class ReadMarks:
    def __init__(
        self, client: LiveClient, cache: Cache, load_unread: Callable[[Conversation], None]
    ) -> None:
        self._client = client
        self._state = client.state
        self._marks = client.state.marks
        self._cache = cache
        self._load_unread = load_unread
        self._keys = client.identity.keys
        self._on_relay: dict[str, int] = {}
        self._own_records: dict[str, tuple[int, dict[str, int]]] = {}
        """By slot: the date and the marks of what this machine last shared."""
        self._changed = asyncio.Event()
        self._records: asyncio.Queue[Event] = asyncio.Queue()
        self._cache_version = cache.version()
        self._marks.advance(cache.read_marks())
        client.state.listen(self._on_notification)

    def mark_read(self, conversation: Conversation) -> None:
        channel, mark = conversation.id, conversation.mark_after_all()
        # Others go by a message's own date, which the channel's mark may not reach.
        places = ((x.id, conversation.places.get(x.id)) for x in conversation.unread())
        moved = {MESSAGE + id_: (place.signed_at, 0, "") for id_, place in places if place}
        cleared = self._marks.to_clear_unread(channel)
        self._advance({channel: mark, HERE + channel: mark} | moved | cleared)

    def mark_unread(self, conversation: Conversation, start: Order) -> None:
        self._read_cache()
        self._advance(self._marks.to_set_unread(conversation.id, start))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_sharing())
            tasks.create_task(self._keep_merging())

    async def share_before_closing(self) -> None:
        with suppress(BuzzError, TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._share()

    def _advance(self, marks: Marks) -> None:
        if moved := self._apply(marks):
            with suppress(StorageError):  # On a full disk the marks still hold until we quit.
                self._cache.save_read_marks(moved)

    def _apply(self, marks: Marks) -> Marks:
        if moved := self._state.advance_marks(marks):
            self._changed.set()
        for channel in {read_state.subject_of(key) for key in moved if read_state.is_override(key)}:
            if (
                conversation := self._state.conversations.get(channel)
            ) and conversation.unread_mark:
                with suppress(StorageError):
                    self._load_unread(conversation)
                self._state.notify(notifications.ConversationChanged(channel))
        return moved

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.AppDataArrived):
            # Queued as messages are. One that it overtook would seem to have come late.
            self._records.put_nowait(notification.event)

    async def _keep_merging(self) -> None:
        while True:
            record = None
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    record = await self._records.get()
            self._read_cache()
            if record:
                self._merge(record)

    def _read_cache(self) -> None:
        """Learn what other processes on this machine have read."""
        with suppress(StorageError):
            if (version := self._cache.version()) != self._cache_version:
                self._apply(self._cache.read_marks())
                self._cache_version = version

    def _merge(self, record: Event) -> None:
        """Merge a record from any installation of mine."""
        shared = read_state.parse(record, self._keys)
        is_ours = bool(shared) and read_state.is_from(record, self._cache.installation_id)
        slot = record.value("d") or ""
        if is_ours and record.created_at > self._own_records.get(slot, _NO_RECORD)[0]:
            self._own_records[slot] = (record.created_at, shared)
        now, milliseconds = divmod(now_at(self._client.relay), 1000)
        marks: Marks = {}
        for key, number in shared.items():
            self._on_relay[key] = max(number, self._on_relay.get(key, 0))
            ahead = self._marks[AHEAD + key][0]
            # The cache has our own marks to the millisecond.
            is_known = number == ahead or (is_ours and number <= self._marks[key][0])
            if read_state.is_override(key) or key.startswith((MESSAGE, START)):
                marks[key] = (number, 0, "")
            elif not is_known and number <= now + AHEAD_SECONDS:
                marks[key] = (number, _END_OF_SECOND, "")
            elif not is_known and number > ahead:  # Nobody has read what is yet to come.
                marks |= {key: (now, milliseconds + 1, ""), AHEAD + key: (number, 0, "")}
        self._advance(marks)

    async def _keep_sharing(self) -> None:
        self._changed.set()  # Marks may be left from a run that ended offline.
        while await self._changed.wait():
            await asyncio.sleep(DEBOUNCE_SECONDS)
            self._changed.clear()
            try:
                await self._share()
            except BuzzError as error:
                log.info("Could not share read marks: %s", error)
                self._changed.set()

    async def _share(self) -> None:
        self._read_cache()  # The processes on this machine write the same record.
        records, id_ = self._marks.as_shared(), self._cache.installation_id
        if not any(_has_news(marks, self._on_relay) for marks in records):
            return
        # The last first, so that a mark reaches its new record before it leaves the old one.
        for number, marks in reversed([*enumerate(records)]):
            slot = read_state.slot(id_, number)
            shared_at, held = self._own_records.get(slot, _NO_RECORD)
            if _has_news(marks, held):
                record = read_state.record(self._keys, id_, marks, number)
                shared = await self._client.publish(record.replacing(shared_at))
                self._own_records[slot] = (shared.created_at, marks)
                self._on_relay |= marks


def _has_news(marks: dict[str, int], known: dict[str, int]) -> bool:
    return any(number > known.get(key, 0) for key, number in marks.items())
