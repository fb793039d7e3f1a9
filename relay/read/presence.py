"""Who is online. It is kept in memory, and expires unless it is renewed."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping

from buzz_core.protocol.presence import LIFETIME_SECONDS, PresenceStatus

PresenceUpdates = Mapping[str, tuple[PresenceStatus, float]]
"""For each key, its status and how many more seconds that holds."""

HERE = ""
GONE = (PresenceStatus.OFFLINE, 0.0)


class Presence:
    def __init__(self) -> None:
        self.sockets = 0
        """How many sockets have logged in."""
        self._sockets: Counter[str] = Counter()
        self._announced: dict[str, dict[str, tuple[float, PresenceStatus]]] = {}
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
            self.note({key: GONE})
        return key not in self._sockets

    def announce(self, key: str, status: PresenceStatus) -> PresenceUpdates:
        seen = {key: (status, float(LIFETIME_SECONDS))}
        self.note(seen)
        return seen

    def note(self, sightings: PresenceUpdates, process: str = HERE) -> None:
        now = time.monotonic()
        for key, (status, seconds) in sightings.items():
            entries = self._announced.pop(key, {}) | {process: (now + seconds, status)}
            if live := {where: each for where, each in entries.items() if each[0] > now}:
                self._announced[key] = live

    def here(self) -> PresenceUpdates:
        ours = ((key, *each[HERE]) for key, each in self._announced.items() if HERE in each)
        return {key: (status, end - time.monotonic()) for key, end, status in ours}

    def of(self, keys: Iterable[str]) -> dict[str, PresenceStatus]:
        """Return the latest status of those who are not offline."""
        entries = ((x, *max(self._announced[x].values())) for x in keys if x in self._announced)
        now = time.monotonic()
        return {
            key: status
            for key, end, status in entries
            if status != PresenceStatus.OFFLINE and end > now
        }
