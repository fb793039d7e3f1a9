"""Let a long job on the event loop make way for keys and live events."""

import asyncio
import time

_WORK_SECONDS = 0.003
_PAUSE_SECONDS = 0.001
"""Not 0: a key takes many turns of the loop, and each would wait for another piece of work."""

_resumed_at = 0.0


async def pause_if_due() -> None:
    """Call it between small pieces of work."""
    global _resumed_at
    if time.monotonic() - _resumed_at > _WORK_SECONDS:
        await asyncio.sleep(_PAUSE_SECONDS)
        _resumed_at = time.monotonic()
