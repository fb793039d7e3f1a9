"""A runtime and all that it has started."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import msgspec
import psutil

MARKER = "BUZZ_RUNTIME_ID"

_SLACK_SECONDS = 2
_REAP_SECONDS = 5
_SWEEPS = 20


class ProcessTree(msgspec.Struct, frozen=True):
    """The runtime leads a session of its own, so its orphans can be found after it has gone."""

    pid: int
    started_at: float
    booted_at: float
    boot_id: str = ""
    marker: str = ""
    """In their variables. It finds those that have detached, where no namespace holds them."""

    @classmethod
    def of(cls, pid: int, marker: str = "") -> Self:
        started_at = 0.0
        with suppress(psutil.Error):
            started_at = psutil.Process(pid).create_time()
        return cls(pid, started_at, psutil.boot_time(), _boot_id(), marker)

    def members(self, excluding: Collection[int] = ()) -> list[psutil.Process]:
        if not self._is_still_ours():
            return []
        found: dict[int, psutil.Process] = {}
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid not in found and (os.getsid(pid) == self.pid or self._has_marker(pid)):
                    member = psutil.Process(pid)
                    found |= {each.pid: each for each in (member, *member.children(recursive=True))}
        return [member for pid, member in found.items() if pid not in excluding]

    def end(self, excluding: Collection[int] = ()) -> None:
        ended: set[psutil.Process] = set()
        for _ in range(_SWEEPS):  # One may have forked meanwhile.
            if not (found := set(self.members(excluding)) - ended):
                return
            end(found)
            ended |= found

    def _has_marker(self, pid: int) -> bool:
        return bool(self.marker) and psutil.Process(pid).environ().get(MARKER) == self.marker

    def _is_still_ours(self) -> bool:
        """The number may have gone to another program since."""
        # Setting the clock moves the time of the boot and, on Linux, that of every start with it.
        moved = psutil.boot_time() - self.booted_at
        is_same_boot = self.boot_id == _boot_id() if self.boot_id else abs(moved) <= _SLACK_SECONDS
        if not is_same_boot:
            return False
        try:
            gap = psutil.Process(self.pid).create_time() - self.started_at
        except psutil.NoSuchProcess:
            return True
        except psutil.Error:
            return False
        return min(abs(gap), abs(gap - moved)) <= _SLACK_SECONDS


@cache
def _boot_id() -> str:
    with suppress(OSError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            return subprocess.run(command, capture_output=True, text=True).stdout.strip()
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


async def reap_orphans() -> None:
    """As a container's first process it inherits every orphan, and nobody else collects them."""
    ended: set[int] = set()
    while os.getpid() == 1:
        await asyncio.sleep(_REAP_SECONDS)
        before = ended
        ended = set()
        for child in psutil.Process().children():
            with suppress(OSError, psutil.Error):
                if child.status() == psutil.STATUS_ZOMBIE:
                    ended.add(child.pid)
                    if child.pid in before:  # By now asyncio has collected those that it started.
                        os.waitpid(child.pid, os.WNOHANG)


def running_now() -> frozenset[int]:
    return frozenset(psutil.pids())


def end(processes: Collection[psutil.Process], *, gently: bool = False) -> None:
    for process in processes:
        with suppress(psutil.Error):
            (process.terminate if gently else process.kill)()
