"""The relay's signed reports of presence: on request, and to followers when a status changes.

A heartbeat that changes nothing goes to no follower, and one signature serves every reader.
"""

import asyncio
from collections.abc import Iterable

from buzz_core.nostr import Keys
from buzz_core.protocol.chat import presence
from buzz_core.protocol.chat.presence import PresenceStatus
from relay.read.hub import SubscriptionHub
from relay.read.presence import Presence


class PresenceReports:
    def __init__(self, known: Presence, hub: SubscriptionHub, keys: Keys) -> None:
        self._known = known
        self._hub = hub
        self._keys = keys
        self._reported: dict[str, tuple[PresenceStatus, asyncio.TimerHandle]] = {}
        """The status of each key that is not offline, and the timer for its end."""
        self._signed: dict[str, bytes] = {}
        known.on_update = self._check

    def snapshot(self, keys: Iterable[str]) -> list[bytes]:
        return [self._entry(key, status) for key, status in self._known.of(keys).items()]

    def stop(self) -> None:
        for _, timer in self._reported.values():
            timer.cancel()

    def _check(self, key: str) -> None:
        self._signed.pop(key, None)
        before = PresenceStatus.OFFLINE
        if key in self._reported:
            before, timer = self._reported.pop(key)
            timer.cancel()
        status, seconds = self._known.latest(key)
        if status is not PresenceStatus.OFFLINE:
            timer = asyncio.get_running_loop().call_later(seconds, self._check, key)
            self._reported[key] = (status, timer)
        if status is not before:
            for follower in self._hub.followers_of(key):
                follower.listener.push(follower.frame(self._entry(key, status)))
        if status is PresenceStatus.OFFLINE:
            self._signed.pop(key, None)

    def _entry(self, key: str, status: PresenceStatus) -> bytes:
        if key not in self._signed:
            self._signed[key] = presence.snapshot_entry(key, status).sign(self._keys).to_json()
        return self._signed[key]
