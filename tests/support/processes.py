"""Find out about processes, also those in a sandbox, whose ids mean nothing outside it."""

from contextlib import suppress
from pathlib import Path

import psutil

MARK_OF_LAST_JOB = "$! $(readlink /proc/$!/ns/pid) $(cut -d' ' -f22 /proc/$!/stat)"
"""What the scripted runtime's `mark_of` gives, for a shell's background job."""


def has_ended(pid):
    """An orphan stays a zombie until it is collected, which may happen at any moment."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def running(mark):
    """Return the process with this mark, unless it has ended.

    A mark has its id as it sees it and, on Linux, its namespace and the tick of its start. The tick
    is needed since the number of a namespace is used again.
    """
    own_id, *rest = mark.split()
    pids = (x for x in psutil.pids() if _mark_from_outside(x) == [own_id, *rest])
    for pid in pids if rest else [int(own_id)]:
        with suppress(psutil.NoSuchProcess):
            return None if has_ended(pid) else psutil.Process(pid)
    return None


def _mark_from_outside(pid):
    with suppress(OSError):
        folder = Path(f"/proc/{pid}")
        ids = (folder / "status").read_bytes().partition(b"\nNSpid:")[2].partition(b"\n")[0]
        started = (folder / "stat").read_bytes().rpartition(b")")[2].split()[19]
        return [ids.split()[-1].decode(), str((folder / "ns/pid").readlink()), started.decode()]
    return None
