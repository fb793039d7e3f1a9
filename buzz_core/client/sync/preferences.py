"""My stars, mutes, sections and dismissals: cached, and shared with my other machines."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from buzz_core.client.live_client import CLOSE_SECONDS, LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.storage.cache import Cache
from buzz_core.errors import BuzzError, InvalidInput, StorageError
from buzz_core.nostr import Event
from buzz_core.protocol.chat import preferences
from buzz_core.protocol.chat.preferences import (
    FLAG_LISTS,
    MAX_FLAGS,
    Flag,
    FlagList,
    Flags,
    Sections,
)
from buzz_core.protocol.kinds import Kind

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_CHECK_SECONDS = 1


class Preferences:
    """A flag can be changed offline, since flags merge. Sections need the relay."""

    def __init__(self, client: LiveClient, cache: Cache) -> None:
        self.sections = Sections()
        self._client, self._cache, self._keys = client, cache, client.identity.keys
        self._flags: dict[FlagList, Flags] = {each: {} for each in FLAG_LISTS.values()}
        self._sections_record: Event | None = None
        self._cached_at = dict.fromkeys(FLAG_LISTS, 0)
        self._cache_version, self._in_cache = cache.version(), set[str]()
        self._unshared: set[FlagList] = set()
        self._has_work = asyncio.Event()
        client.state.listen(self._on_notification)

    def has(self, which: FlagList, id_: str) -> bool:
        flag = self._flags[which].get(id_)
        return bool(flag and flag.is_set)

    def is_muted(self, channel: str) -> bool:
        return self.has(preferences.MUTES, channel)

    def change(self, which: FlagList, *ids: str, is_set: bool) -> None:
        self._read_cache()  # Or this would overwrite what another process has not yet shared.
        known, now = self._flags[which], int(time.time())
        count = len({*ids, *(id_ for id_, flag in known.items() if flag.is_set)})
        if is_set and count > MAX_FLAGS and which is not preferences.DISMISSED:
            raise InvalidInput(
                f"{MAX_FLAGS} channels are {which.field}, which is the most. Undo one first."
            )
        dates = {id_: max(now, known[id_].at + 1) if id_ in known else now for id_ in ids}
        self._merge(which, {id_: Flag(at, is_set) for id_, at in dates.items()})

    def import_mutes(self, channels: Iterable[str]) -> None:
        """They are undated, so any choice that was made since beats them."""
        self._merge(preferences.MUTES, dict.fromkeys(channels, Flag(0, True)))

    async def move_to_section(self, channel: str, name: str) -> None:
        await self._client.sync.connection()
        record = await self._on_relay(preferences.SECTIONS)
        sections = Sections.parse(record, self._keys) if record else Sections()
        template = sections.with_channel_in(channel, name).record(self._keys)
        event = await self._client.publish(template.replacing(record.created_at if record else 0))
        self._take(event)

    async def follow_cache(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            self._read_cache()

    async def run(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            try:
                await self._share()
            except BuzzError as error:
                log.info("Could not share preferences: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
                await self._client.state.online()
                self._has_work.set()

    async def share_before_closing(self) -> None:
        with suppress(BuzzError, TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._share()

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.AppDataArrived):
            with suppress(BuzzError):  # Sharing or changing it reports one that cannot be read.
                self._take(notification.event)

    def _read_cache(self) -> None:
        """Other windows and the watcher write to it too."""
        with suppress(BuzzError):
            if (version := self._cache.version()) != self._cache_version:
                self._cache_version = version
                seen, records = self._in_cache, self._cache.own_records(Kind.APP_DATA)
                self._in_cache = {record.id for record in records}
                for record in records:
                    if record.id not in seen:
                        self._take(record)

    def _take(self, record: Event) -> None:
        name = preferences.name_of(record)
        if which := FLAG_LISTS.get(name or ""):
            self._cached_at[which.name] = max(self._cached_at[which.name], record.created_at)
            theirs = which.parse(record, self._keys)
            self._merge(which, theirs)
            if self._flags[which] != theirs:  # Two machines wrote at once.
                self._share_soon(which)
        elif name and record.supersedes(self._sections_record):
            self.sections, self._sections_record = Sections.parse(record, self._keys), record
            self._store(record)

    def _merge(self, which: FlagList, flags: Flags) -> None:
        """What the cache holds may not have reached the relay, so each change is compared."""
        if (both := preferences.merged(self._flags[which], flags)) != self._flags[which]:
            self._flags[which] = both
            template = which.record(self._keys, both).replacing(self._cached_at[which.name] - 1)
            self._store(self._client.identity.sign(template))
            self._share_soon(which)

    def _store(self, record: Event) -> None:
        with suppress(StorageError):  # On a full disk it still holds until we quit.
            self._cache.save_records([record])
        self._client.state.notify(notifications.PreferencesChanged())

    def _share_soon(self, which: FlagList) -> None:
        self._unshared.add(which)
        self._has_work.set()

    async def _share(self) -> None:
        for which in list(self._unshared):
            await self._client.sync.connection()
            record = await self._on_relay(which.name)
            try:
                theirs = which.parse(record, self._keys) if record else {}
            except BuzzError as error:  # It is left untouched, and ours holds on this machine.
                log.warning("Not sharing %s: %s", which.name, error)
                self._unshared.discard(which)
                continue
            self._merge(which, theirs)
            if (flags := self._flags[which]) != theirs:
                template = which.record(self._keys, flags)
                await self._client.publish(template.replacing(record.created_at if record else 0))
            if flags is self._flags[which]:
                self._unshared.discard(which)

    async def _on_relay(self, name: str) -> Event | None:
        found = await self._client.http.query(preferences.of(self._client.me, name))
        return found[0] if found else None
