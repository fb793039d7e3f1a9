"""Whether someone is at a window. The window writes it, and the watcher reads it."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from buzz_agents.watcher.folder import folder_in
from buzz_core.errors import StorageError
from buzz_core.local.files import private_folder

IDLE_SECONDS = 120

_FILE = "last-input"
_WRITE_SECONDS = 1


class LastInput(NamedTuple):
    at: float = 0
    has_left: bool = True
    """The window has since lost the focus, or closed."""

    @classmethod
    def read(cls, home: Path) -> "LastInput":
        try:
            status = (folder_in(home) / _FILE).stat()
        except OSError:
            return cls()
        return cls(status.st_mtime, status.st_size == 0)

    def is_recent(self, now: float) -> bool:
        return not self.has_left and 0 <= now - self.at < IDLE_SECONDS


class WindowUse:
    """A terminal may never report its focus, and a detached tmux keeps it, so input decides."""

    def __init__(self, home: Path) -> None:
        self._path = folder_in(home) / _FILE
        self._input_at = time.time()
        self._written_at = 0.0

    @property
    def is_recent(self) -> bool:
        return time.time() - self._input_at < IDLE_SECONDS

    def note_input(self) -> None:
        self._input_at = time.time()
        if abs(self._input_at - self._written_at) >= _WRITE_SECONDS:
            self._written_at = self._input_at
            self._write(b"in use\n")

    def note_leaving(self) -> None:
        """Another window's later input stands."""
        with suppress(OSError):
            if self._path.stat().st_mtime <= self._input_at + 0.001:
                self._written_at = 0
                self._write(b"")

    def _write(self, state: bytes) -> None:
        """With no sync, since it is between a key and its echo."""
        with suppress(OSError, StorageError):
            private_folder(self._path.parent)
            self._path.write_bytes(state)
            os.utime(self._path, (self._input_at, self._input_at))
