"""Timeouts for a silent relay, and hooks that let a command report slowness and writes in doubt."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

import msgspec

SLOW_SECONDS = 3


class SlowRelayWatcher(msgspec.Struct):
    on_slow: Callable[[], object]
    accepted_writes: int = 0
    unanswered_writes: int = 0


watcher: ContextVar[SlowRelayWatcher | None] = ContextVar("watcher", default=None)


@asynccontextmanager
async def silence_timeout(silence_seconds: float) -> AsyncIterator[Callable[[], None]]:
    """Raise `TimeoutError` after a silence. Yield a callback that restarts the timer."""
    loop = asyncio.get_running_loop()
    watching = watcher.get()
    slow: asyncio.TimerHandle | None = None
    is_over = False

    def on_activity() -> None:
        nonlocal slow
        if is_over or timeout.expired():  # An upload's task may outlast its request.
            return
        timeout.reschedule(loop.time() + silence_seconds)
        if slow:
            slow.cancel()
        slow = loop.call_later(SLOW_SECONDS, watching.on_slow) if watching else None

    async with asyncio.timeout(None) as timeout:
        on_activity()
        try:
            yield on_activity
        finally:
            is_over = True
            if slow:
                slow.cancel()


@contextmanager
def counting_write(unanswered: type[Exception]) -> Iterator[None]:
    """Count a write. If it ends in the error `unanswered`, it may or may not have arrived."""
    watching = watcher.get() or SlowRelayWatcher(lambda: None)
    try:
        yield
    except unanswered:
        watching.unanswered_writes += 1
        raise
    watching.accepted_writes += 1
