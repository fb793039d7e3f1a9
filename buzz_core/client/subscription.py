"""A stream of channels' events that has no gap or repeat across reconnections."""

import asyncio
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from functools import partial

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.transport import failures
from buzz_core.nostr import Event
from buzz_core.protocol import channels, tags

_OVERLAP_SECONDS = 1800
"""Two senders' clocks may each be 15 minutes off, so a later event can have an earlier date."""


class _Place:
    """How far one channel has been read."""

    def __init__(self, since: int) -> None:
        self.since = since
        self._seen: dict[str, int] = {}

    def is_new(self, event: Event) -> bool:
        if event.id in self._seen:
            return False
        if event.created_at > self.since + 2 * _OVERLAP_SECONDS:
            self.since = event.created_at - _OVERLAP_SECONDS
            self._seen = {id_: date for id_, date in self._seen.items() if date >= self.since}
        self._seen[event.id] = event.created_at
        return True


async def watch(
    member: LiveClient, only: Collection[str], since: int
) -> AsyncIterator[tuple[str, Event]]:
    """With no channels in `only`, watch all that the member is in, or is added to."""
    heard: asyncio.Queue[notifications.Notification] = asyncio.Queue()
    places: dict[str, _Place] = {}
    member.state.listen(heard.put_nowait)
    _check_readable(member, only)
    for channel in only or [each.id for each in member.state.joined()]:
        heard.put_nowait(notifications.ChannelFollowed(channel))
    for channel in only:
        await member.follow(member.state.conversations[channel])
    while True:
        match await heard.get():
            case notifications.ChannelFollowed(channel) if not only or channel in only:
                place = places.setdefault(channel, _Place(since))
                for event in filter(place.is_new, await _stored(member, channel, place.since)):
                    yield channel, event
            case notifications.EventReceived(channel, event) if channel in places:
                if places[channel].is_new(event):
                    yield channel, event
            case notifications.ChannelsChanged():
                _check_readable(member, only)


def _check_readable(member: LiveClient, wanted: Collection[str]) -> None:
    for channel in wanted:
        if channel not in member.state.conversations:
            raise channels.not_found(channel)


async def _stored(member: LiveClient, channel: str, since: int) -> list[Event]:
    wanted = replace(tags.channel_filter(channel, member.live_kinds), since=since)
    found = await failures.retry_until_online(partial(member.http.query_all, wanted))
    return sorted(found, key=tags.order_of)
