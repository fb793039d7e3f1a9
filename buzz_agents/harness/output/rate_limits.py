"""Share out the 120 events a minute that Buzz's relay takes from an agent's sockets.

Ephemeral ones count too. The lease takes 20, and what is left here is for answers and reactions.
"""

import asyncio
import time
from dataclasses import dataclass

from buzz_core.client.live_client import LiveClient
from buzz_core.protocol.relay_info import GENEROUS_RATE


@dataclass
class WriteRateLimit:
    per_minute: int
    burst: int
    """How many more may go at once after a quiet time."""
    _due: float = float("-inf")

    def reserve(self, now: float) -> float:
        """Count one event, and return how many seconds it must wait."""
        gap = 60 / self.per_minute
        self._due = max(self._due + gap, now - self.burst * gap)
        return max(self._due - now, 0)

    async def wait(self, client: LiveClient) -> None:
        if not client.relay_info.supports(GENEROUS_RATE):
            await asyncio.sleep(self.reserve(time.monotonic()))


def for_frames() -> WriteRateLimit:
    return WriteRateLimit(20, burst=4)


def for_records() -> WriteRateLimit:
    return WriteRateLimit(20, burst=8)


def for_typing() -> WriteRateLimit:
    return WriteRateLimit(28, burst=0)
