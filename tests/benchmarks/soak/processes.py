"""Find the processes that this run has started, and no others."""

import asyncio
import ctypes
import os
from contextlib import suppress

import psutil

from tests.support.processes import has_ended

_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """What a killed program leaves behind becomes our child, so that it can still be found."""
    if ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("This system does not let a process adopt orphans.")


def collect_orphans(awaited):
    """`awaited` are the ids of the children that asyncio collects."""
    for child in psutil.Process().children():
        if child.pid not in awaited:
            with suppress(ChildProcessError):
                os.waitpid(child.pid, os.WNOHANG)


def under(process):
    with suppress(psutil.Error):
        return [each for each in process.children(recursive=True) if not has_ended(each.pid)]
    return []


def command_of(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


async def end_those_left(seconds):
    """Return the commands of those that have not ended by themselves in this time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while under(psutil.Process()):
                await asyncio.sleep(0.05)
    left = {each: " ".join(command_of(each)) for each in under(psutil.Process())}
    for process in left:
        with suppress(psutil.Error):
            process.kill()
    return list(left.values())
