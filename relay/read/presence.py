"""Who is online. It is kept in memory, and expires unless it is renewed."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from buzz_core.protocol.chat.presence import LIFETIME_SECONDS, PresenceStatus
from relay.state import PresenceUpdates

HERE = ""
GONE = (PresenceStatus.OFFLINE, 0.0)


class _Entry(NamedTuple):
    announced_at: float
    """Says which is the latest. `end` cannot, since it moves by the time spent in transit."""
    end: float
    status: PresenceStatus


class Presence:
    def __init__(self) -> None:
        self.sockets = 0
        """How many sockets have logged in."""
        self.on_update: Callable[[str], None] = lambda _: None
        self._sockets: Counter[str] = Counter()
        self._announced: dict[str, dict[str, _Entry]] = {}
        """By key, and then by the process that it is connected to."""

    def connected(self, key: str) -> None:
        self.sockets += 1
        self._sockets[key] += 1

    def disconnected(self, key: str) -> bool:
        """Return whether that was the key's last socket."""
        self.sockets -= 1
        self._sockets[key] -= 1
        if not self._sockets[key]:
            del self._sockets[key]
            self.update({key: GONE}, {})
        return key not in self._sockets

    def announce(self, key: str, status: PresenceStatus) -> PresenceUpdates:
        updates = {key: (status, float(LIFETIME_SECONDS))}
        # After all that is known of the key, even if another machine's clock is ahead.
        known = (each.announced_at + 0.001 for each in self._announced.get(key, {}).values())
        self.update(updates, {key: max([time.time(), *known])})
        return updates

    def update(
        self, updates: PresenceUpdates, announced_at: Mapping[str, float], process: str = HERE
    ) -> None:
        now = time.monotonic()
        for key, (status, seconds) in updates.items():
            entry = _Entry(announced_at.get(key, time.time()), now + seconds, status)
            entries = self._announced.pop(key, {}) | {process: entry}
            if live := {where: each for where, each in entries.items() if each.end > now}:
                self._announced[key] = live
            self.on_update(key)

    def here(self) -> PresenceUpdates:
        ours = ((key, each[HERE]) for key, each in self._announced.items() if HERE in each)
        return {key: (entry.status, entry.end - time.monotonic()) for key, entry in ours}

    def announced_here_at(self, keys: Iterable[str]) -> dict[str, float]:
        return {key: self._announced[key][HERE].announced_at for key in keys}

    def latest(self, key: str) -> tuple[PresenceStatus, float]:
        """Return a key's status, and how many more seconds that holds."""
        entry = max(self._announced.get(key, {}).values(), default=None)
        left = entry.end - time.monotonic() if entry else 0
        return (entry.status, left) if entry and left > 0 else GONE

    def of(self, keys: Iterable[str]) -> dict[str, PresenceStatus]:
        """Return the status of those who are not offline."""
        statuses = ((key, self.latest(key)[0]) for key in keys)
        return {key: status for key, status in statuses if status is not PresenceStatus.OFFLINE}
