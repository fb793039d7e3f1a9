"""Waiting for a relay or a harness to start, and stopping one."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from buzz_core.local.process_lock import ProcessLock

_STOP_SECONDS = 15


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


def stop(lock: ProcessLock) -> bool:
    """End the program with SIGTERM, and then SIGKILL. Return whether it was running."""
    running = lock.running()
    if running is None:
        return False
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(running.pid, signal_number)
        if wait_until(lambda: not lock.is_running(), _STOP_SECONDS):
            break
    return True
