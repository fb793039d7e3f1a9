"""Wait for an `asyncio.Event` with a time limit."""

import asyncio


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> bool:
    """Return whether it was set in time. On Python 3.11, `wait_for` can swallow a cancel."""
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False
