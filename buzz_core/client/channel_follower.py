"""Have channels delivered live on one connection, within the relay's limits, however many they are.

Our relay takes 128 channels in a subscription. Buzz's takes one, about eight a second, and 1,024 in
all. A channel that has to wait long for one, or gets none, is left to be polled.
"""

from __future__ import annotations

import asyncio
import itertools
import logging
import math
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING

from buzz_core.errors import Refused, Unreachable
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat.many_channels import PER_REQUEST, WITH_CHANNEL
from buzz_core.protocol.relay_info import RelayInfo

if TYPE_CHECKING:
    from buzz_core.client.transport.connection import Connection

log = logging.getLogger(__name__)

_OTHER_SUBSCRIPTIONS = 16
_MAX_GROUPS = 170
"""Of 5 kB each, and our relay holds 1 MiB of requests for a socket."""
_FEW_GROUPS = 16
"""With more, new channels join the smallest."""
_WORTH_WAITING_FOR = 64
"""Of channels that need a subscription each."""
_AT_A_TIME = 32


class ChannelFollower:
    def __init__(
        self,
        connection: Connection,
        info: RelayInfo,
        kinds: Collection[int],
        *,
        in_groups: bool,
        on_event: Callable[[str, Event], None],
        on_gap: Callable[[str], None],
        on_ended: Callable[[Collection[str]], None],
    ) -> None:
        """`on_gap` is called before a channel's first live event, or before it is left to polls."""
        self.polled: dict[str, bool] = {}
        """For each, whether to ask for a subscription once there is room."""
        self._connection = connection
        self._kinds = kinds
        self._on_event, self._on_gap, self._on_ended = on_event, on_gap, on_ended
        self._size = PER_REQUEST if in_groups else 1
        self._most = min(
            info.subscriptions - _OTHER_SUBSCRIPTIONS, _MAX_GROUPS if in_groups else math.inf
        )
        self._waiting: dict[str, None] = {}
        self._groups: dict[str, set[str]] = {}
        """By subscription."""
        self._group_of: dict[str, str] = {}
        self._ids = itertools.count(1)
        self._has_work, self._has_progress = asyncio.Event(), asyncio.Event()
        self._is_closed = False

    def __contains__(self, channel: str) -> bool:
        return channel in self._group_of or channel in self._waiting or channel in self.polled

    def add(self, channel: str, *, is_open: bool) -> None:
        """One that is open goes first, and some room is kept for those."""
        if is_open and channel in self._waiting:
            self._waiting = {channel: None} | self._waiting
        elif is_open and self._has_room() and self.polled.get(channel, channel not in self):
            self.polled.pop(channel, None)
            self._waiting = {channel: None} | self._waiting
            self._on_gap(channel)
        elif channel not in self:
            is_soon = self._size > 1 or len(self._waiting) < _WORTH_WAITING_FOR
            if is_soon and self._has_spare_room():
                self._waiting[channel] = None
            else:
                self.polled[channel] = True
            self._on_gap(channel)
        self._has_work.set()

    def drop(self, channel: str) -> None:
        self._waiting.pop(channel, None)
        self.polled.pop(channel, None)
        if id_ := self._group_of.pop(channel, None):
            self._groups[id_].discard(channel)
        self._has_work.set()

    async def wait_for(self, channels: Collection[str]) -> None:
        """Return once each is live, or is left to be polled."""
        while not self._is_closed and any(each in self._waiting for each in channels):
            self._has_progress.clear()
            await self._has_progress.wait()
        if self._is_closed:
            raise Unreachable("The connection was lost. Try again once it is back.")

    def close(self) -> None:
        self._is_closed = True
        self._has_progress.set()

    async def run(self) -> None:
        """Run until cancelled, or until the connection fails."""
        try:
            while await self._has_work.wait():
                self._has_work.clear()
                for id_ in [id_ for id_, group in self._groups.items() if not group]:
                    self._groups.pop(id_, None)
                    await self._connection.unsubscribe(id_)
                if not self._waiting:
                    self._take_from_polled()
                if self._waiting:
                    await self._subscribe(list(itertools.islice(self._waiting, self._size)))
                    self._has_work.set()
                self._has_progress.set()
        finally:
            self.close()

    def _has_room(self, kept: float = 0) -> bool:
        return len(self._groups) + len(self._waiting) // self._size + kept < self._most

    def _has_spare_room(self) -> bool:
        return self._has_room(kept=self._most // 20)

    def _take_from_polled(self) -> None:
        wanted = (channel for channel, may_ask in self.polled.items() if may_ask)
        for channel in list(itertools.islice(wanted, _AT_A_TIME * self._size)):
            if self._has_spare_room():
                del self.polled[channel]
                self._waiting[channel] = None
                self._on_gap(channel)

    async def _subscribe(self, new: list[str]) -> None:
        """A group that grows is subscribed anew before its old subscription ends."""
        smallest: set[str] = set()
        if self._size > 1 and len(self._groups) >= _FEW_GROUPS:
            smallest = min(self._groups.values(), key=len)
        asked = {*new, *(smallest if len(new) + len(smallest) <= self._size else ())}
        id_ = f"channels-{next(self._ids)}"
        self._groups[id_] = set()
        try:
            await self._connection.subscribe_with_channels(
                Filter(
                    kinds=self._kinds,
                    tags={tags.CHANNEL: asked},
                    limit=0,
                    extensions={WITH_CHANNEL: True} if self._size > 1 else {},
                ),
                self._on_event,
                partial(self._on_closed, id_),
                id_=id_,
            )
        except Refused as refusal:
            log.info("%d channels are polled. %s", len(new), refusal)
            del self._groups[id_]
            self.polled |= dict.fromkeys(self._take_waiting(new), False)
            if "too many subscriptions" in str(refusal):
                self._most = len(self._groups)
            self._on_ended(())
            return
        if (
            id_ not in self._groups
        ):  # It was ended at once. They still wait, and are asked for again.
            return
        self._groups[id_] = {*self._take_waiting(new), *(asked & smallest & self._group_of.keys())}
        smallest -= asked
        self._group_of |= dict.fromkeys(self._groups[id_], id_)

    def _take_waiting(self, channels: Iterable[str]) -> list[str]:
        """Return those that have not been dropped meanwhile."""
        kept = [each for each in channels if each in self._waiting]
        for channel in kept:
            del self._waiting[channel]
        return kept

    def _on_closed(self, id_: str) -> None:
        """The relay ends a whole subscription when we lose one of its channels."""
        if ended := self._groups.pop(id_, None):
            for channel in ended:
                del self._group_of[channel]
            self._on_ended(ended)
