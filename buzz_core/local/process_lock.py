"""One running process per folder, and a way for others to find it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.local.files import lock_at, write_private, writing
from buzz_core.local.stores import Document

# Someone who only asks whether the lock is held takes it for an instant.
_CLAIM_SECONDS = 1


class ProcessInfo(Document):
    pid: int
    version: str
    ready: bool
    url: str = ""
    """Where it listens, if it does."""


@dataclass(frozen=True)
class ProcessLock:
    """The lock says whether the process lives, so a stale or reused pid is never trusted."""

    folder: Path

    @contextmanager
    def claim(self, already_running: str) -> Iterator[None]:
        lock = lock_at(self._lock_file)
        with writing(self.folder):
            try:
                lock.acquire(timeout=_CLAIM_SECONDS)
            except TimeoutError:
                raise BuzzError(already_running) from None
        try:
            self.allow_starting()
            ProcessInfo(os.getpid(), __version__, ready=False).save(self._record)
            yield
        finally:
            self._record.unlink(missing_ok=True)
            lock.release()

    def announce_ready(self, url: str = "") -> None:
        ProcessInfo(os.getpid(), __version__, ready=True, url=url).save(self._record)

    def is_running(self) -> bool:
        if not self._record.exists():
            return False
        with writing(self.folder):
            try:
                with lock_at(self._lock_file).acquire(timeout=0):
                    self._record.unlink(missing_ok=True)
                    return False
            except TimeoutError:
                return True

    def running(self) -> ProcessInfo | None:
        return ProcessInfo.load(self._record) if self.is_running() else None

    def keep_stopped(self) -> None:
        """Note that a person ended it, so that only a person starts it again."""
        write_private(self._stay_stopped, b"")

    def allow_starting(self) -> None:
        with writing(self.folder):
            self._stay_stopped.unlink(missing_ok=True)

    def is_kept_stopped(self) -> bool:
        return self._stay_stopped.exists()

    @property
    def _stay_stopped(self) -> Path:
        return self.folder / "stopped"

    @property
    def _record(self) -> Path:
        return self.folder / "running.json"

    @property
    def _lock_file(self) -> Path:
        return self.folder / "running.lock"
