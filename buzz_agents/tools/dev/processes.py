"""One command's processes, found even after they have lost their parent or left its session."""

import os
import signal
import subprocess
import uuid
from contextlib import suppress

import psutil

_MARKER = "BUZZ_COMMAND_ID"
_SWEEPS = 10


class CleanupWatchdog:
    """A process that runs a clean-up command if ours is killed, and so closes its input."""

    def __init__(self, command: str, argument: str) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", f"read -r _; {command}", argument],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def cancel(self) -> None:
        with self._process as process:
            process.kill()


class CommandProcesses:
    def __init__(self) -> None:
        self.marker = {_MARKER: uuid.uuid4().hex}
        """For the command's environment, which its descendants inherit."""
        self._older_pids = frozenset(psutil.pids())
        self._leader: int | None = None
        self._watchdog: CleanupWatchdog | None = None

    def set_leader(self, pid: int) -> None:
        self._leader = pid
        self._watchdog = CleanupWatchdog('kill -s KILL -- "-$0"', str(pid))

    def kill(self) -> int:
        """Kill them all, and return how many there were."""
        killed: set[psutil.Process] = set()
        for _ in range(_SWEEPS):  # One may have forked meanwhile.
            found = self._find() - killed
            if not found:
                break
            if self._leader:
                with suppress(OSError):
                    os.killpg(self._leader, signal.SIGKILL)
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
            killed |= found
        if self._watchdog:
            self._watchdog.cancel()
            self._watchdog = None
        return len(killed)

    def _find(self) -> set[psutil.Process]:
        found = set()
        for pid in set(psutil.pids()) - self._older_pids:
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                is_ours = (
                    os.getsid(pid) == self._leader
                    or self.marker.items() <= process.environ().items()
                )
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {process, *process.children(recursive=True)}
        return found
