"""One period in which a harness holds its agent's lease, and whether it may act right now."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple, Self


class ClockReading(NamedTuple):
    """Both clocks: the monotonic one stops while a machine sleeps, and the other can be set."""

    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> Self:
        return cls(time.monotonic(), time.time())

    @property
    def age(self) -> float:
        return max(time.monotonic() - self.monotonic, time.time() - self.wall)


class LeaseTerm:
    def __init__(
        self, seconds: float, where: str, waited_since: int | None, *, is_at_launch: bool
    ) -> None:
        """Each heartbeat that the relay acknowledges confirms it for `seconds`."""
        self.where = where
        self.is_at_launch = is_at_launch
        """Whether the lease was taken at launch, without waiting."""
        self.waited_since = waited_since
        """When it began to stand by, if it did."""
        self.standbys: list[str] = []
        """Where each standby harness runs."""
        self.on_standbys: list[Callable[[], None]] = []
        self.lost = asyncio.Event()
        self._seconds = seconds
        self._confirmed_at = ClockReading.now()
        self._renewed = asyncio.Event()

    @property
    def seconds_left(self) -> float:
        return self._seconds - self._confirmed_at.age

    @property
    def is_confirmed(self) -> bool:
        return self.seconds_left > 0 and not self.lost.is_set()

    async def confirmed(self) -> None:
        """Wait while another harness may have taken over. Once one has, this never returns."""
        while not self.is_confirmed:
            self._renewed.clear()
            await self._renewed.wait()

    def confirm(self, sent: ClockReading) -> None:
        self._confirmed_at = sent
        self._renewed.set()

    def set_standbys(self, standbys: list[str]) -> None:
        if standbys != self.standbys:
            self.standbys = standbys
            for listener in self.on_standbys:
                listener()
