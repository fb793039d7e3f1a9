"""Live subscriptions, indexed by what they ask for, and the fan-out to them."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

import msgspec

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import many_channels, presence
from buzz_core.protocol.kinds import CHANNEL_STATE_KINDS, Kind
from relay.read import visibility
from relay.state import GLOBAL, ChannelState, Directory, Principal, StoredEvent, is_repo

IndexKey = tuple[str, str | int]
_CHANNEL, _AUTHOR, _ADDRESSEE, _KIND, _PRESENCE = (
    "channel",
    "author",
    "addressee",
    "kind",
    "presence",
)
_ANYTHING: IndexKey = (_CHANNEL, GLOBAL)


class Listener(Protocol):
    @property
    def reader(self) -> Principal: ...

    def push(self, frame: bytes) -> None: ...

    def revoke(self, subscription: "LiveSubscription") -> None: ...


class LiveSubscription:
    def __init__(self, listener: Listener, id_: str, filters: Sequence[Filter]) -> None:
        self.listener = listener
        self.id = id_
        self.follows = [*map(sys.intern, presence.subjects_followed_by(filters))]
        """The keys whose changes of status it gets, in place of events."""
        self._named = channels_named_by(filters)
        self.wants_summaries = any(Kind.THREAD_SUMMARY in (f.kinds or ()) for f in filters)
        self.wants_channel = any(map(many_channels.wants_channel, filters))
        self._wants_changes = any(Kind.MEMBER_CHANGE in (f.kinds or ()) for f in filters)
        self._frame_start = b'["EVENT",' + msgspec.json.encode(id_) + b","
        self._tests = [
            (tags.channels_wanted(f), tags.without_channels(f)) for f in filters if not self.follows
        ]

    def index_keys(self) -> set[IndexKey]:
        """Every event that it wants has one of these."""
        if self.follows:
            return {(_PRESENCE, key) for key in self.follows}
        if self._named:
            return {(_CHANNEL, id_) for id_ in self._named}
        return {key for _, wanted in self._tests for key in _keys_of_filter(wanted)}

    def wants(self, stored_event: StoredEvent, values: Callable[[str], frozenset[str]]) -> bool:
        if stored_event.is_restated and self._wants_changes:
            return False
        for channels, rest in self._tests:
            is_here = channels is None or (
                stored_event.channel and stored_event.channel in channels
            )
            if is_here and rest.matches(stored_event.event, values):
                return True
        return False

    def frames(self, events: Iterable[bytes]) -> list[bytes]:
        return [self._frame_start + event_json + b"]" for event_json in events]

    def frame(self, event_json: bytes) -> bytes:
        return self._frame_start + event_json + b"]"


def channels_named_by(filters: Sequence[Filter]) -> set[str]:
    """Return the channels that a request is about, or none if any filter names none."""
    named = [tags.channels_wanted(wanted) for wanted in filters]
    return set() if None in named else {id_ for ids in named for id_ in ids or ()}


def _keys_of_filter(wanted: Filter) -> list[IndexKey]:
    if wanted.authors is not None:
        return [(_AUTHOR, key) for key in wanted.authors]
    if (people := tags.people_wanted(wanted)) is not None:
        return [(_ADDRESSEE, key) for key in people]
    return [_ANYTHING] if wanted.kinds is None else [(_KIND, kind) for kind in wanted.kinds]


def _keys_of_event(event: Event) -> list[IndexKey]:
    addressees = ((_ADDRESSEE, key) for key in event.values(tags.PERSON))
    return [_ANYTHING, (_KIND, event.kind), (_AUTHOR, event.pubkey), *addressees]


class _TagValues(dict[str, frozenset[str]]):
    """An event's values for each name of tag, found once for all filters."""

    def __init__(self, event: Event) -> None:
        self._event = event

    def __missing__(self, name: str) -> frozenset[str]:
        return self.setdefault(name, frozenset(self._event.values(name)))


class SubscriptionHub:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._index: defaultdict[IndexKey, set[LiveSubscription]] = defaultdict(set)

    def add(self, subscription: LiveSubscription) -> None:
        for key in subscription.index_keys():
            self._index[key].add(subscription)

    def remove(self, subscription: LiveSubscription) -> None:
        for key in subscription.index_keys():
            self._index[key].discard(subscription)
            if not self._index[key]:
                del self._index[key]

    def wants_summaries(self, channel: str) -> bool:
        return any(each.wants_summaries for each in self._index.get((_CHANNEL, channel), ()))

    def followers_of(self, key: str) -> Collection[LiveSubscription]:
        return self._index.get((_PRESENCE, key), ())

    def deliver(self, stored_event: StoredEvent) -> None:
        place = stored_event.channel
        audience: Collection[LiveSubscription] = self._index.get((_CHANNEL, place), ())
        # A repository's events are global to a client, and so are records by our extension.
        if place == GLOBAL or stored_event.event.kind in CHANNEL_STATE_KINDS or is_repo(place):
            keys = _keys_of_event(stored_event.event)
            audience = set(audience).union(*filter(None, map(self._index.get, keys)))
        if not audience:
            return
        event_json, with_channel = stored_event.event.to_json(), b""
        values = _TagValues(stored_event.event).__getitem__
        for subscription in audience:
            listener = subscription.listener
            if subscription.wants(stored_event, values) and visibility.can_see(
                listener.reader, stored_event, self._directory
            ):
                if not subscription.wants_channel:
                    listener.push(subscription.frame(event_json))
                    continue
                with_channel = with_channel or many_channels.UnsignedFields(place).added_to(
                    event_json
                )
                listener.push(subscription.frame(with_channel))

    def revoke_lost_access(
        self, before: ChannelState | None, channel: ChannelState, departed: str | None
    ) -> None:
        """End the subscriptions of a member who left, and of those now locked out."""
        if (
            before
            and not departed
            and before.info.is_private == channel.info.is_private
            and len(before.members) < len(channel.members)
        ):
            return  # A write that adds a member removes nobody.
        for subscription in list(self._index.get((_CHANNEL, channel.info.id), ())):
            key = subscription.listener.reader.key
            keeps_access = channel.deleted or visibility.can_enter(key, channel)
            if key == departed or (visibility.can_enter(key, before) and not keeps_access):
                subscription.listener.revoke(subscription)
