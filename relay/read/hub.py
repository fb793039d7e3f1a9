"""Live subscriptions, indexed by channel, and the fan-out to them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Protocol

import msgspec

from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import CHANNEL_STATE_KINDS, Kind
from relay.read import visibility
from relay.state import GLOBAL, ChannelState, Directory, Principal, StoredEvent, is_repo


class Listener(Protocol):
    @property
    def reader(self) -> Principal: ...

    def push(self, frame: bytes) -> None: ...

    def revoke(self, subscription: "LiveSubscription") -> None: ...


class LiveSubscription:
    def __init__(self, listener: Listener, id_: str, filters: Sequence[Filter]) -> None:
        self.listener = listener
        self.id = id_
        self.channels = channels_named_by(filters) or {GLOBAL}
        self.wants_summaries = any(Kind.THREAD_SUMMARY in (f.kinds or ()) for f in filters)
        self._frame_start = b'["EVENT",' + msgspec.json.encode(id_) + b","
        self._tests = [(tags.channels_wanted(f), tags.without_channels(f)) for f in filters]

    def wants(self, stored_event: StoredEvent, values: Callable[[str], frozenset[str]]) -> bool:
        return any(
            (channels is None or (stored_event.channel and stored_event.channel in channels))
            and rest.matches(stored_event.event, values)
            for channels, rest in self._tests
        )

    def frame(self, event_json: bytes) -> bytes:
        return self._frame_start + event_json + b"]"


def channels_named_by(filters: Sequence[Filter]) -> set[str]:
    """Return the channels that a request is about, or none if any filter names none."""
    named = [tags.channels_wanted(wanted) for wanted in filters]
    return set() if None in named else {id_ for ids in named for id_ in ids or ()}


class SubscriptionHub:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._by_channel: defaultdict[str, set[LiveSubscription]] = defaultdict(set)

    def add(self, subscription: LiveSubscription) -> None:
        for channel in subscription.channels:
            self._by_channel[channel].add(subscription)

    def remove(self, subscription: LiveSubscription) -> None:
        for channel in subscription.channels:
            self._by_channel[channel].discard(subscription)
            if not self._by_channel[channel]:
                del self._by_channel[channel]

    def wants_summaries(self, channel: str) -> bool:
        return any(each.wants_summaries for each in self._by_channel.get(channel, ()))

    def deliver(self, stored_event: StoredEvent) -> None:
        audience: Collection[LiveSubscription] = self._by_channel.get(stored_event.channel, ())
        # A repository's events are global to a client, and so are records by our extension.
        if stored_event.event.kind in CHANNEL_STATE_KINDS or is_repo(stored_event.channel):
            audience = {*audience, *self._by_channel.get(GLOBAL, ())}
        if not audience:
            return
        event_json = stored_event.event.to_json()
        values = cache(lambda name: frozenset(stored_event.event.values(name)))
        sees = partial(visibility.can_see, stored_event=stored_event, lookup=self._directory)
        for subscription in audience:
            if subscription.wants(stored_event, values) and sees(subscription.listener.reader):
                subscription.listener.push(subscription.frame(event_json))

    def revoke_lost_access(
        self, before: ChannelState | None, channel: ChannelState, departed: str | None
    ) -> None:
        """End the subscriptions of a member who left, and of those now locked out."""
        for subscription in list(self._by_channel.get(channel.info.id, ())):
            key = subscription.listener.reader.key
            keeps_access = channel.deleted or visibility.can_enter(key, channel)
            if key == departed or (visibility.can_enter(key, before) and not keeps_access):
                subscription.listener.revoke(subscription)
