"""Waiting for a relay or a harness to start or stop."""

import time
from collections.abc import Callable

from buzz_core.local.process_lock import ProcessLock


def is_ready(lock: ProcessLock) -> bool:
    record = lock.running()
    return bool(record and record.ready)


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
