import asyncio
import inspect
import time

PATIENCE_SECONDS = 40


async def until(condition, describe=None):
    """Return the first truthy value of `condition`, which may be async."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, describe() if describe else "it never happened"
        await asyncio.sleep(0.02)
