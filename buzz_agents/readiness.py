"""Waiting for a relay or a harness to start or stop."""

import time
from collections.abc import Callable

from buzz_core.local.process_lock import ProcessLock


def is_ready(lock: ProcessLock) -> bool:
    record = lock.running()
    return bool(record and record.ready)


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > seconds:
            return False
        # Less often as it drags on, since many that wait at once would slow what they wait for.
        time.sleep(min(max(waited / 10, 0.02), 0.2))
    return True
