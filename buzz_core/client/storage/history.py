"""A channel's past: from the cache first, and from the relay for what the cache lacks."""

import asyncio
from collections import defaultdict
from dataclasses import replace

from buzz_core.client.api.queries import Queries
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import MAX_UNREAD, Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.storage.cache import END_OF_TIME, Cache, CachedRange
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.transport.relay_clock import OVERLAP_SECONDS
from buzz_core.nostr import Event
from buzz_core.protocol import canvas, tags
from buzz_core.protocol.kinds import AMENDING_KINDS, TIMELINE_KINDS, Kind

PAGE = 200
_HELD_WHILE_CLOSED = 1000


class HistoryLoader:
    def __init__(self, state: RelayState, http: HttpClient, cache: Cache) -> None:
        self._state = state
        self._http = http
        self._cache = cache
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def load_cached_unread(self, conversation: Conversation) -> None:
        if span := self._cache.span(conversation.id):
            since = max(conversation.read_up_to[0], span.first_whole_second)
            page = self._cache.page(
                conversation.id, since, END_OF_TIME, 2 * MAX_UNREAD, with_jobs=conversation.loaded
            )
            self._fold(conversation, page)

    def recall(self, conversation: Conversation, entries: int) -> bool:
        """Add this many older entries from the cache. Return whether it had enough."""
        span = self._cache.span(conversation.id)
        if span is None:
            return False
        if not conversation.loaded:
            conversation.loaded = True
            self.load_cached_unread(conversation)
            self._fold(conversation, self._cache.canvas(conversation.id))
        while entries > 0:
            until = conversation.loaded_from - 1
            page = self._cache.page(conversation.id, span.first_whole_second, until, PAGE)
            if not page:
                conversation.complete = bool(span.complete)
                break
            conversation.loaded_from = page[-1].created_at
            entries -= sum(map(conversation.shows, page))
            self._fold(conversation, page)
        self._state.notify(notifications.ConversationChanged(conversation.id))
        return entries <= 0 or conversation.complete

    async def fetch_older(self, conversation: Conversation) -> None:
        """Extend the cached span backwards by one page."""
        async with self._locks[conversation.id]:
            span = self._cache.span(conversation.id)
            if span and span.complete:
                return
            wanted = tags.channel_filter(conversation.id, TIMELINE_KINDS, PAGE)
            if span:
                wanted = replace(wanted, until=span.oldest_at, before_id=span.oldest_id)
            page = await self._http.query(wanted)
            had_span, span = span, self._cache.span(conversation.id)  # Its end may have moved.
            if had_span and not span:
                return  # The cache has been emptied meanwhile.
            newest = span.newest_at if span else page[0].created_at if page else 0
            before = (span.oldest_at, span.oldest_id) if span else (0, "")
            oldest = (page[-1].created_at, page[-1].id) if page else before
            self._cache.keep_events(
                conversation.id, page, CachedRange(*oldest, oldest == before, newest)
            )

    async def catch_up(self, conversation: Conversation) -> None:
        """Fill the gap since the cache was last current. The channel must be followed already."""
        if span := self._cache.span(conversation.id):
            since = span.newest_at - OVERLAP_SECONDS
            missed = await Queries(self._http).events_since(
                [conversation.id], TIMELINE_KINDS, since
            )
            self._extend(conversation.id, missed)
            for event in missed:
                # A channel that is not open needs only what amends the messages that it holds.
                if conversation.loaded or event.kind in AMENDING_KINDS:
                    conversation.fold(event)
        while not self._can_count_unread(conversation.id):
            await self.fetch_older(conversation)
        conversation.is_current = True
        self.load_cached_unread(conversation)
        if conversation.loaded:
            await self.fetch_canvas(conversation)
        self._state.notify(notifications.ConversationChanged(conversation.id))

    def mark_stale(self, channel: str) -> None:
        if conversation := self._state.conversations.get(channel):
            conversation.is_current = False

    def keep_live(self, conversation: Conversation, event: Event) -> None:
        channel = conversation.id
        if event.kind == Kind.CANVAS:
            self._cache.keep_canvas(channel, event)
        elif event.kind in TIMELINE_KINDS and conversation.is_current:
            self._extend(channel, [event])
        elif event.kind in TIMELINE_KINDS:  # There may still be a gap before it.
            self._cache.keep_events(channel, [event], None)
        if not conversation.loaded and conversation.events_held > _HELD_WHILE_CLOSED:
            conversation.unload()
            self.load_cached_unread(conversation)

    async def fetch_canvas(self, conversation: Conversation) -> None:
        for revision in await self._http.query(canvas.newest(conversation.id)):
            self._cache.keep_canvas(conversation.id, revision)
            conversation.fold(revision)
        self._state.notify(notifications.ConversationChanged(conversation.id))

    def _can_count_unread(self, channel: str) -> bool:
        span = self._cache.span(channel)
        if span is None or span.complete:
            return span is not None
        return self._cache.count(channel, span.first_whole_second, MAX_UNREAD) == MAX_UNREAD

    def _extend(self, channel: str, events: list[Event]) -> None:
        if span := self._cache.span(channel):
            newest = max([span.newest_at, *(event.created_at for event in events)])
            self._cache.keep_events(channel, events, span._replace(newest_at=newest))

    @staticmethod
    def _fold(conversation: Conversation, events: list[Event]) -> None:
        for event in reversed(events):
            conversation.fold(event)
