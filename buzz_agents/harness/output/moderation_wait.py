"""Hold what the harness would publish while a moderator has timed the agent out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from buzz_core.errors import TimedOut
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

T = TypeVar("T")


class ModerationWait:
    def __init__(
        self, retry_seconds: float = 30, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self._retry_seconds = retry_seconds
        self._on_change = on_change
        self._held: dict[asyncio.Event, str] = {}
        """For each held write, what wakes it, and the relay's last refusal of it."""

    @property
    def reason(self) -> str:
        """Empty unless a write is held."""
        return next(reversed(self._held.values()), "")

    async def outlast(self, write: Callable[[], Awaitable[T]]) -> T:
        """A timeout can be lifted early, and only another attempt shows that."""
        wake = asyncio.Event()
        try:
            while True:
                try:
                    return await write()
                except TimedOut as refusal:
                    self._hold(wake, describe(refusal))
                wake.clear()
                await wait_for_event(wake, self._retry_seconds)
        finally:
            self._release(wake)

    def _hold(self, wake: asyncio.Event, reason: str) -> None:
        is_new = reason != self.reason
        self._held.pop(wake, None)
        self._held[wake] = reason
        if is_new:
            log.warning("%s Its requests wait.", reason)
            self._on_change()

    def _release(self, wake: asyncio.Event) -> None:
        if self._held.pop(wake, None) is None:
            return
        for other in self._held:
            other.set()
        if not self._held:
            self._on_change()


def describe(refusal: TimedOut) -> str:
    """A refusal speaks to the key that wrote, and this is read by the agent's owner."""
    return f"This agent or its owner is timed out, so it cannot post. It was told: “{refusal}”"
