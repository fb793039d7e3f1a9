"""Give a message whose date cannot be right the place in which it arrived.

Its author's clock may be off by a quarter of an hour, or it may have waited in an outbox. Order and
unread counts go by the place, which the cache keeps. Most messages need none. Times are in
milliseconds, by the relay's clock.
"""

import time
from collections.abc import Iterable
from contextlib import suppress

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.mark_table import HERE
from buzz_core.client.storage.cache import Cache, CachedRange, MessagePlace
from buzz_core.client.transport import relay_clock
from buzz_core.errors import StorageError
from buzz_core.nostr import Event
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import MESSAGE_KINDS

AHEAD_SECONDS = 3
"""A date counts as ahead past this. We know the relay's clock no better."""

_SECOND = 1000


class MessagePlacer:
    def __init__(self, relay: RelayAddress, me: str, cache: Cache) -> None:
        self._relay = relay
        self._me = me
        self._cache = cache

    def place_live(self, conversation: Conversation, event: Event) -> None:
        if event.kind not in MESSAGE_KINDS or conversation.has_seen(event.id):
            return
        dated, now, latest = (
            _time(tags.order_of(event)),
            now_at(self._relay),
            _time(conversation.latest),
        )
        mark = _time(conversation.marks.read_up_to(conversation.id, Thread.of(event)))
        earliest = max(latest + 1, mark)
        if dated > now + AHEAD_SECONDS * _SECOND:
            at = max(now, earliest)
        # Messages that merely cross on their way keep the order that every client gives them.
        elif dated < latest - _SECOND or (dated < mark and event.pubkey != self._me):
            at = _from(earliest, dated, now)
        else:
            return
        self._keep(conversation, {event.id: MessagePlace(event.created_at, at)})

    def place_fetched(
        self, conversation: Conversation, events: Iterable[Event], cached: CachedRange | None
    ) -> None:
        """`cached` is the range that they follow. Without one they are history, and never late."""
        now, at, places = now_at(self._relay), 0, {}
        said = (x for x in events if x.kind in MESSAGE_KINDS and not conversation.has_seen(x.id))
        for event in sorted(said, key=tags.order_of):
            dated = _time(tags.order_of(event))
            if dated > now + AHEAD_SECONDS * _SECOND:
                at = max(now, at + 1, _time(conversation.marks[conversation.id]))
            elif cached and (mark := self._mark_that_hides(conversation, event, cached)):
                at = max(_from(mark, dated, now), at + 1)
            else:
                continue
            places[event.id] = MessagePlace(event.created_at, at)
        if places:
            self._keep(conversation, places)

    def _mark_that_hides(
        self, conversation: Conversation, event: Event, cached: CachedRange
    ) -> int:
        """Return the read mark, if it has passed a message that was not there to be read. Or 0."""
        if event.pubkey == self._me or event.created_at < cached.first_whole_second:
            return 0
        marks, dated = conversation.marks, _time(tags.order_of(event))
        mark = _time(marks.read_up_to(conversation.id, Thread.of(event)))
        came_late = event.created_at < cached.newest_at or dated < _time(
            marks[HERE + conversation.id]
        )
        # By the end of that time it was on the relay, for another machine of mine to show.
        return (
            mark if came_late and dated < mark <= dated + relay_clock.MAX_SECONDS * _SECOND else 0
        )

    def _keep(self, conversation: Conversation, places: dict[str, MessagePlace]) -> None:
        with suppress(StorageError):  # On a full disk they still hold until we quit.
            places = self._cache.claim_places(conversation.id, places)
        conversation.places |= places


def now_at(relay: RelayAddress) -> int:
    return int(_SECOND * (time.time() + relay_clock.correction(relay)))


def _time(order: tags.Order) -> int:
    return _SECOND * order[0] + order[1]


def _from(earliest: int, dated: int, now: int) -> int:
    """A shared mark covers a whole second, so one that is well behind goes in the next."""
    next_second = (earliest // _SECOND + 1) * _SECOND
    return max(earliest, min(now, next_second)) if dated < earliest - _SECOND else earliest
