"""Load a channel's history: from the cache first, and from the relay for what the cache lacks."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import replace
from itertools import filterfalse

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import MAX_UNREAD, Conversation
from buzz_core.client.storage.cache import END_OF_TIME, Cache, CachedRange
from buzz_core.client.subscription import Subscription
from buzz_core.client.sync.arrivals import Arrivals
from buzz_core.client.transport import relay_clock
from buzz_core.client.transport.relay_clock import OVERLAP_SECONDS
from buzz_core.errors import StorageError
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import canvas
from buzz_core.protocol.kinds import AMENDING_KINDS, TIMELINE_KINDS, Kind

log = logging.getLogger(__name__)

PAGE = 200
_HELD_WHILE_CLOSED = 1000


class HistoryLoader:
    """The `Subscriber` of a workspace. Its position in a channel is the end of the cached range.

    Other processes extend that range too, so it also keeps how far its own memory has got.
    """

    def __init__(self, client: LiveClient, cache: Cache) -> None:
        self._client = client
        self._state = client.state
        self._cache = cache
        self._arrivals = Arrivals(client.relay, client.me, cache)
        self._held_until: dict[str, int] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.subscription = Subscription(
            client, self, fetched_kinds=TIMELINE_KINDS, retry_on=(StorageError,)
        )

    def since(self, channel: str) -> int | None:
        if (cached := self._cache.cached_range(channel)) is None:
            return None
        return min(cached.newest_at, self._held_until.get(channel, END_OF_TIME)) - OVERLAP_SECONDS

    def on_event(self, channel: str, event: Event) -> None:
        if (conversation := self._state.conversations.get(channel)) is None:
            return
        self._arrivals.place_live(conversation, event)
        if self._state.apply_live(conversation, event):
            try:
                self._cache_live_event(conversation, event)
            except StorageError as error:  # It is shown even so, and fetched once there is room.
                log.warning("Could not cache: %s", error)
                self.subscription.add_gap(channel)

    def on_gap(self, channel: str) -> None:
        if conversation := self._state.conversations.get(channel):
            conversation.is_current = False

    async def on_fetched(self, channel: str, events: list[Event], as_of: int) -> None:
        if (conversation := self._state.conversations.get(channel)) is None:
            return
        if events:
            self._arrivals.place_fetched(conversation, events, self._cache.cached_range(channel))
        self._extend(channel, events)
        for event in events:
            # A channel that is not open needs only what amends the messages that it holds.
            if conversation.loaded or event.kind in AMENDING_KINDS:
                conversation.apply(event)
        while not self._can_count_unread(channel):
            await self.fetch_older(conversation)
        if conversation.loaded:
            await self.fetch_canvas(conversation)

    def on_caught_up(self, channel: str) -> None:
        if conversation := self._state.conversations.get(channel):
            conversation.is_current = self._client.sync.is_following(channel)
            self.load_cached_unread(conversation)
            self._state.notify(notifications.ConversationChanged(channel))

    def load_cached_unread(self, conversation: Conversation) -> None:
        if cached := self._cache.cached_range(conversation.id):
            self._held_until.setdefault(conversation.id, cached.newest_at)
            read_up_to = 0 if conversation.unread_mark else conversation.read_up_to[0]
            since = max(read_up_to, cached.first_whole_second)
            page = self._cache.page(
                conversation.id, since, END_OF_TIME, 2 * MAX_UNREAD, with_jobs=conversation.loaded
            )
            since = page[-1].created_at if len(page) > 2 * MAX_UNREAD else since
            self._apply_page(conversation, page, since, END_OF_TIME)

    def load_cached(self, conversation: Conversation, entries: int) -> bool:
        """Add this many older entries from the cache. Return whether it had enough."""
        cached = self._cache.cached_range(conversation.id)
        if cached is None:
            return False
        if not conversation.loaded:
            conversation.loaded = True
            self.load_cached_unread(conversation)
            self._apply(conversation, self._cache.canvas(conversation.id))
        while entries > 0:
            until = conversation.loaded_from - 1
            page = self._cache.page(conversation.id, cached.first_whole_second, until, PAGE)
            if not page:
                conversation.complete = bool(cached.complete)
                break
            conversation.loaded_from = page[-1].created_at
            entries -= sum(map(conversation.is_timeline_line, page))
            self._apply_page(conversation, page, conversation.loaded_from, until)
        self._state.notify(notifications.ConversationChanged(conversation.id))
        return entries <= 0 or conversation.complete

    async def fetch_older(self, conversation: Conversation) -> None:
        """Extend the cached range backwards by one page."""
        async with self._locks[conversation.id]:
            cached = self._cache.cached_range(conversation.id)
            if cached and cached.complete:
                return
            wanted = tags.channel_filter(conversation.id, TIMELINE_KINDS, PAGE)
            if cached:
                wanted = replace(wanted, until=cached.oldest_at, before_id=cached.oldest_id)
            page = await self._client.http.query(wanted)
            had_range = cached is not None
            cached = self._cache.cached_range(conversation.id)  # Its end may have moved.
            if had_range and not cached:
                return  # The cache has been emptied meanwhile.
            if cached:
                newest, before = cached.newest_at, (cached.oldest_at, cached.oldest_id)
            else:
                newest, before = self._newest(page), (0, "")
            oldest = (page[-1].created_at, page[-1].id) if page else before
            self._arrivals.place_fetched(conversation, page, None)
            self._cache.save_events(
                conversation.id, page, CachedRange(*oldest, oldest == before, newest)
            )

    def _cache_live_event(self, conversation: Conversation, event: Event) -> None:
        channel = conversation.id
        if event.kind == Kind.CANVAS:
            self._cache.save_canvas(channel, event)
        elif event.kind in TIMELINE_KINDS and conversation.is_current:
            self._extend(channel, [event])
        elif event.kind in TIMELINE_KINDS:  # There may still be a gap before it.
            self._cache.save_events(channel, [event], None)
        if not conversation.loaded and conversation.events_held > _HELD_WHILE_CLOSED:
            conversation.unload()
            self.load_cached_unread(conversation)

    async def fetch_canvas(self, conversation: Conversation) -> None:
        for revision in await self._client.http.query(canvas.newest(conversation.id)):
            self._cache.save_canvas(conversation.id, revision)
            conversation.apply(revision)
        self._state.notify(notifications.ConversationChanged(conversation.id))

    def _can_count_unread(self, channel: str) -> bool:
        cached = self._cache.cached_range(channel)
        if cached is None or cached.complete:
            return cached is not None
        return self._cache.count(channel, cached.first_whole_second, MAX_UNREAD) == MAX_UNREAD

    def _extend(self, channel: str, events: list[Event]) -> None:
        if cached := self._cache.cached_range(channel):
            newest = self._newest(events)
            extended = cached._replace(newest_at=max(cached.newest_at, newest))
            self._cache.save_events(channel, events, extended)
            if channel in self._held_until:
                self._held_until[channel] = max(self._held_until[channel], newest)

    def _newest(self, events: list[Event]) -> int:
        """A date that is ahead says nothing of how far we have got."""
        newest = max((event.created_at for event in events), default=0)
        return min(newest, relay_clock.now(self._client.relay))

    def _apply_page(
        self, conversation: Conversation, page: list[Event], since: int, until: int
    ) -> None:
        """Add a page, and the messages that are placed in its time though dated outside it."""
        places = self._cache.places(conversation.id, since, until)
        conversation.places |= places
        self._apply(conversation, page)
        for id_ in filterfalse(conversation.has_seen, places):
            if event := self._cache.event(conversation.id, id_):
                conversation.apply(event)

    @staticmethod
    def _apply(conversation: Conversation, events: list[Event]) -> None:
        for event in reversed(events):
            conversation.apply(event)
