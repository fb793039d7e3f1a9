"""One command's processes, found even after they have lost their parent or left its session."""

import os
import signal
import subprocess
import uuid
from contextlib import suppress

import psutil

_MARK = "BUZZ_COMMAND_ID"
_SWEEPS = 10


class Guard:
    """Cleans up if we are killed outright, which it learns from the closing of its pipe."""

    def __init__(self, command: str, argument: str) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", f"read -r _; {command}", argument],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        with self._process as process:
            process.kill()


class Brood:
    def __init__(self) -> None:
        self.mark = {_MARK: uuid.uuid4().hex}
        """For the command's environment, which its descendants inherit."""
        self._older = frozenset(psutil.pids())
        self._leader: int | None = None
        self._guard: Guard | None = None

    def led_by(self, pid: int) -> None:
        self._leader, self._guard = pid, Guard('kill -s KILL -- "-$0"', str(pid))

    def end(self) -> int:
        """Kill them all, and return how many there were."""
        ended: set[psutil.Process] = set()
        for _ in range(_SWEEPS):  # One may have forked meanwhile.
            found = self._members() - ended
            if not found:
                break
            if self._leader:
                with suppress(OSError):
                    os.killpg(self._leader, signal.SIGKILL)
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
            ended |= found
        if self._guard:
            self._guard.dismiss()
            self._guard = None
        return len(ended)

    def _members(self) -> set[psutil.Process]:
        found = set()
        for pid in set(psutil.pids()) - self._older:
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                is_ours = (
                    os.getsid(pid) == self._leader or self.mark.items() <= process.environ().items()
                )
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {process, *process.children(recursive=True)}
        return found
