"""Tell a runtime's tools until when their harness holds the agent's lease.

A runtime posts by itself. Without this it would go on answering while its harness is frozen,
killed or cut off, and a standby has taken over. The deadline is the file's modification time,
which can be set on a full disk.
"""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from buzz_core.errors import Refused
from buzz_core.local.files import writing

VARIABLE = "BUZZ_LEASE_FILE"

_WAIT_SECONDS = 10
"""A harness that has lost the relay for a moment renews its lease within this."""
_POLL_SECONDS = 0.05
_NO_DEADLINE = 2**32


def set_deadline(path: Path, seconds_left: float) -> None:
    deadline = min(time.time() + seconds_left, _NO_DEADLINE)
    with writing(path):
        if not path.exists():
            path.touch(0o600)
        os.utime(path, (deadline, deadline))


async def wait_until_held() -> None:
    """Return at once in a process that no harness started."""
    if not (path := os.environ.get(VARIABLE)):
        return
    give_up_at = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < give_up_at:
        with suppress(OSError):
            if Path(path).stat().st_mtime > time.time():
                return
        await asyncio.sleep(_POLL_SECONDS)
    raise Refused(
        "Nothing was sent: this agent's harness has stopped or lost the relay, so another may be "
        "answering. Try again when it is back."
    )
