"""Who is here now. It lives in memory, and lapses unless it is renewed."""

import time
from collections import Counter
from collections.abc import Iterable

from buzz_core.protocol.presence import LIFETIME_SECONDS, Status


class Presence:
    def __init__(self) -> None:
        self.sockets = 0
        """How many have logged in."""
        self._sockets: Counter[str] = Counter()
        self._announced: dict[str, tuple[Status, float]] = {}

    def connected(self, key: str) -> None:
        self.sockets += 1
        self._sockets[key] += 1

    def disconnected(self, key: str) -> bool:
        """Return whether that was the key's last socket."""
        self.sockets -= 1
        self._sockets[key] -= 1
        if not self._sockets[key]:
            del self._sockets[key]
            self._announced.pop(key, None)
        return key not in self._sockets

    def announce(self, key: str, status: Status) -> None:
        self._announced[key] = (status, time.monotonic() + LIFETIME_SECONDS)

    def of(self, keys: Iterable[str]) -> dict[str, Status]:
        """Return the status of those who are not offline."""
        known = ((key, *self._announced[key]) for key in keys if key in self._announced)
        now = time.monotonic()
        return {key: status for key, status, end in known if status != Status.OFFLINE and end > now}
