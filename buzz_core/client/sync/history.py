"""Load a channel's history: from the cache first, and from the relay for what the cache lacks."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import filterfalse
from operator import attrgetter

from buzz_core.batches import batched
from buzz_core.client.live_client import LiveClient
from buzz_core.client.pausing import pause_if_due
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import MAX_UNREAD, Conversation
from buzz_core.client.storage.cache import END_OF_TIME, Cache, CachedRange
from buzz_core.client.subscription import FetchPosition, FetchResult, Subscription
from buzz_core.client.sync.message_placer import MessagePlacer
from buzz_core.client.transport import relay_clock
from buzz_core.client.transport.relay_clock import BACKDATING_SECONDS, OVERLAP_SECONDS
from buzz_core.errors import StorageError
from buzz_core.nostr import Event, Filter
from buzz_core.protocol.chat import canvas
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import AMENDING_KINDS, TIMELINE_KINDS, Kind

log = logging.getLogger(__name__)

PAGE = 200
_ADDED_WHILE_CLOSED = 1000
_LONGEST_GAP_HELD = 10_000
"""In an open channel. After a longer one it shows its newest page."""
_AT_A_TIME = 250
_SINCE = attrgetter("since")


class HistoryLoader:
    """The `Subscriber` of a workspace. Its position in a channel is the end of the cached range.

    Other processes extend that range too, so it also keeps how far its own memory has got.
    """

    def __init__(self, client: LiveClient, cache: Cache) -> None:
        self._client = client
        self._state = client.state
        self._cache = cache
        self._placer = MessagePlacer(client.relay, client.me, cache)
        self._held_until: dict[str, FetchPosition] = {}
        self._held_at_load: dict[str, int] = {}
        self._overflowed: Counter[str] = Counter()
        """How many events of a long gap have been cached, by channel."""
        self._outdated: set[str] = set()
        """The channels with a gap of which a part went only to the cache."""
        self.subscription = Subscription(
            client,
            self,
            fetched_kinds=TIMELINE_KINDS,
            retry_on=(StorageError,),
            on_overflow=self._on_overflow,
        )

    def positions(self, channels: Collection[str]) -> Mapping[str, FetchPosition]:
        positions = {}
        for channel in channels:
            if cached := self._cache.cached_range(channel):
                stored = _end_of(cached)
                positions[channel] = min(self._held_until.get(channel, stored), stored, key=_SINCE)
        return positions

    def on_event(self, channel: str, event: Event) -> None:
        if (conversation := self._state.conversations.get(channel)) is None:
            return
        self._placer.place_live(conversation, event)
        if self._state.apply_live(conversation, event):
            try:
                self._cache_live_event(conversation, event)
            except StorageError as error:  # It is shown even so, and fetched once there is room.
                log.warning("Could not cache: %s", error)
                self.subscription.add_gap(channel)

    def on_gap(self, channel: str) -> None:
        if conversation := self._state.conversations.get(channel):
            conversation.is_current = False

    async def on_fetched(self, found: Mapping[str, FetchResult], as_of: int) -> None:
        await self._save({channel: x.events for channel, x in found.items() if x.events})
        self._extend_all(found, as_of)
        listed = self._listed(found)
        short = [x for x in listed if not x.is_current and not self._can_count_unread(x.id)]
        lengthened = set(short)
        while short:
            await self.fetch_older(*short)
            short = [
                x for x in self._listed([x.id for x in short]) if not self._can_count_unread(x.id)
            ]
        for conversation in listed:
            channel, events = conversation.id, found[conversation.id].events
            had_overflow = self._overflowed.pop(channel, 0)
            is_poll = events and conversation.is_current and channel in self._client.sync.polled
            before = {*map(self._as_announced, conversation.unread())} if is_poll else set()
            if channel in self._outdated:
                await self._load_anew(conversation)
                self._outdated.discard(channel)
            elif (
                events
                or had_overflow
                or conversation in lengthened
                or channel not in self._held_until
            ):
                await self._apply_gradually(conversation, events)
                await self.load_unread_gradually(conversation)
                self._state.notify(notifications.ConversationChanged(channel))
            for message in conversation.unread() if is_poll else ():
                if self._as_announced(message) not in before:
                    self._state.notify(notifications.MessageArrived(message))
            if conversation.loaded:
                await self.fetch_canvas(conversation)

    def on_caught_up(self, channels: Collection[str]) -> None:
        for conversation in self._listed(channels):
            conversation.is_current = self._client.sync.is_following(conversation.id)
            if conversation.loaded:
                self._state.notify(notifications.ConversationChanged(conversation.id))

    def load_cached_unread(self, conversation: Conversation) -> None:
        for _ in self._loading_unread(conversation):
            pass

    async def load_unread_gradually(self, conversation: Conversation) -> None:
        for _ in self._loading_unread(conversation):
            await pause_if_due()
        await pause_if_due()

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
            for _ in self._applying_page(conversation, page, conversation.loaded_from, until):
                pass
        self._state.notify(notifications.ConversationChanged(conversation.id))
        return entries <= 0 or conversation.complete

    async def fetch_older(self, *conversations: Conversation) -> None:
        """Extend cached ranges backwards by one page. Of many, some may be left for next time."""
        before = {x.id: self._cache.cached_range(x.id) for x in conversations}
        wanted = {id_: _older_than(x) for id_, x in before.items() if not (x and x.complete)}
        pages = await self._client.sync.pages.read(wanted) if wanted else {}
        for conversation in (x for x in conversations if x.id in pages):
            channel, (page, is_last, _) = conversation.id, pages[conversation.id]
            cached, was = self._cache.cached_range(channel), before[channel]  # Its end may move.
            # Otherwise it has been extended, or the cache emptied, meanwhile.
            if (cached and cached[:2]) == (was and was[:2]):
                cached = cached or CachedRange(0, "", False, self._newest(page))
                if page:
                    cached = cached._replace(oldest_at=page[-1].created_at, oldest_id=page[-1].id)
                self._placer.place_fetched(conversation, page, None)
                self._cache.save_events(channel, page, cached._replace(complete=is_last))
            await pause_if_due()

    def _cache_live_event(self, conversation: Conversation, event: Event) -> None:
        channel = conversation.id
        if event.kind == Kind.CANVAS:
            self._cache.save_canvas(channel, event)
        elif event.kind in TIMELINE_KINDS and conversation.is_current:
            self._extend(channel, event)
        elif event.kind in TIMELINE_KINDS:  # There may still be a gap before it.
            self._cache.save_events(channel, [event], None)
        added = conversation.events_held - self._held_at_load.get(channel, 0)
        if not conversation.loaded and added > _ADDED_WHILE_CLOSED:
            conversation.unload()
            self.load_cached_unread(conversation)
            self._held_at_load[channel] = conversation.events_held

    async def fetch_canvas(self, conversation: Conversation) -> None:
        for revision in await self._client.http.query(canvas.newest(conversation.id)):
            self._cache.save_canvas(conversation.id, revision)
            conversation.apply(revision)
        self._state.notify(notifications.ConversationChanged(conversation.id))

    def _as_announced(self, message: Message) -> tuple[str, bool]:
        """An edit that adds a mention of me makes a message news again."""
        return (message.id, self._state.me in message.mentions)

    def _can_count_unread(self, channel: str) -> bool:
        cached = self._cache.cached_range(channel)
        if cached is None or cached.complete:
            return cached is not None
        return self._cache.count(channel, cached.first_whole_second, MAX_UNREAD) == MAX_UNREAD

    def _listed(self, channels: Collection[str]) -> list[Conversation]:
        return [*filter(None, map(self._state.conversations.get, channels))]

    async def _on_overflow(self, found: Mapping[str, list[Event]]) -> None:
        await self._save({channel: events[::-1] for channel, events in found.items()})
        for conversation in self._listed(found):
            channel = conversation.id
            self._overflowed[channel] += len(found[channel])
            if conversation.loaded and self._overflowed[channel] <= _LONGEST_GAP_HELD:
                await self._apply_gradually(conversation, found[channel])
            else:
                self._outdated.add(channel)

    async def _save(self, found: Mapping[str, list[Event]]) -> None:
        for conversation in self._listed(found):
            cached = self._cache.cached_range(conversation.id)
            for events in batched(found[conversation.id], _AT_A_TIME):
                self._placer.place_fetched(conversation, events, cached)
                await pause_if_due()
        listed = [each.id for each in self._listed(found)]
        await self._cache.save_many({channel: found[channel] for channel in listed})
        for gone in filterfalse(self._state.conversations.__contains__, listed):
            self._cache.forget(gone)

    def _extend(self, channel: str, event: Event) -> None:
        if cached := self._cache.cached_range(channel):
            newest = self._newest([event])
            extended = cached._replace(newest_at=max(cached.newest_at, newest), last_accepted="")
            self._cache.save_events(channel, [event], extended)
            self._hold_until(channel, newest, "")

    def _extend_all(self, found: Mapping[str, FetchResult], as_of: int) -> None:
        """A quiet channel's end moves on too, or its last events would come at every start."""
        ranges, ends = {}, {}
        for channel, (events, last_accepted) in found.items():
            has_events = events or channel in self._overflowed
            if has_events and (cached := self._cache.cached_range(channel)):
                ends[channel] = newest = max(self._newest(events), as_of - BACKDATING_SECONDS)
                ranges[channel] = cached._replace(
                    newest_at=max(cached.newest_at, newest), last_accepted=last_accepted
                )
        if ranges:
            self._cache.save_ranges(ranges)
        for channel, newest in ends.items():
            self._hold_until(channel, newest, found[channel].last_accepted)

    def _hold_until(self, channel: str, newest: int, last_accepted: str) -> None:
        if held := self._held_until.get(channel):
            since = max(held.since, newest - OVERLAP_SECONDS)
            self._held_until[channel] = FetchPosition(since, last_accepted or held.last_accepted)

    def _newest(self, events: list[Event]) -> int:
        """A date that is ahead says nothing of how far we have got."""
        newest = max((event.created_at for event in events), default=0)
        return min(newest, relay_clock.now(self._client.relay))

    async def _load_anew(self, conversation: Conversation) -> None:
        """After a long gap, hold only the newest page. What came before it is in the cache."""
        was_loaded = conversation.loaded
        conversation.unload()
        conversation.loaded = was_loaded
        if was_loaded and (cached := self._cache.cached_range(conversation.id)):
            page = self._cache.page(conversation.id, cached.first_whole_second, END_OF_TIME, PAGE)
            conversation.loaded_from = since = page[-1].created_at if page else END_OF_TIME
            for _ in self._applying_page(conversation, page, since, END_OF_TIME):
                await pause_if_due()
            self.load_cached(conversation, MAX_UNREAD - len(conversation.timeline()))
        else:
            await self.load_unread_gradually(conversation)
            self._state.notify(notifications.ConversationChanged(conversation.id))

    async def _apply_gradually(self, conversation: Conversation, events: list[Event]) -> None:
        for part in batched(events, _AT_A_TIME):
            for event in part:
                # A channel that is not open needs only what amends the messages that it holds.
                if conversation.loaded or event.kind in AMENDING_KINDS:
                    conversation.apply(event)
            await pause_if_due()

    def _loading_unread(self, conversation: Conversation) -> Iterator[None]:
        if cached := self._cache.cached_range(conversation.id):
            self._held_until.setdefault(conversation.id, _end_of(cached))
            read_up_to = 0 if conversation.unread_mark else conversation.read_up_to[0]
            since = max(read_up_to, cached.first_whole_second)
            page = self._cache.page(
                conversation.id, since, END_OF_TIME, 2 * MAX_UNREAD, with_jobs=conversation.loaded
            )
            since = page[-1].created_at if len(page) > 2 * MAX_UNREAD else since
            yield from self._applying_page(conversation, page, since, END_OF_TIME)

    def _applying_page(
        self, conversation: Conversation, page: list[Event], since: int, until: int
    ) -> Iterator[None]:
        """Add a page, and the messages that are placed in its time though dated outside it.

        It yields between parts of a long one, the newest part first.
        """
        places = self._cache.places(conversation.id, since, until)
        for number, part in enumerate(batched(page, _AT_A_TIME) or [[]]):
            if number:
                yield
            conversation.places |= places
            self._apply(conversation, part)
        for id_ in filterfalse(conversation.has_seen, places):
            if event := self._cache.event(conversation.id, id_):
                conversation.apply(event)

    @staticmethod
    def _apply(conversation: Conversation, events: list[Event]) -> None:
        for event in reversed(events):
            conversation.apply(event)


def _end_of(cached: CachedRange) -> FetchPosition:
    return FetchPosition(cached.newest_at - OVERLAP_SECONDS, cached.last_accepted)


def _older_than(cached: CachedRange | None) -> Filter:
    wanted = Filter(kinds=TIMELINE_KINDS, limit=PAGE)
    return replace(wanted, until=cached.oldest_at, before_id=cached.oldest_id) if cached else wanted
