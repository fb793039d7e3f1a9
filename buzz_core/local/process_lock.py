"""One running process per folder, and a way for others to find it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.local.files import private_folder, write_private, writing
from buzz_core.local.stores import Document

# Someone who only asks whether the lock is held takes it for an instant.
_CLAIM_SECONDS = 1
_RETRY_SECONDS = 0.02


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
        deadline = time.monotonic() + _CLAIM_SECONDS
        private_folder(self.folder)
        with self._opened() as descriptor:
            while not self._locks(descriptor, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise BuzzError(already_running)
                time.sleep(_RETRY_SECONDS)
            try:
                self.allow_starting()
                ProcessInfo(os.getpid(), __version__, ready=False).save(self._record)
                yield
            finally:
                self._record.unlink(missing_ok=True)

    def announce_ready(self, url: str = "") -> None:
        ProcessInfo(os.getpid(), __version__, ready=True, url=url).save(self._record)

    def is_running(self) -> bool:
        if not self._record.exists():
            return False
        with self._opened() as descriptor, writing(self.folder):
            # Shared, so that those who ask at once do not take each other for the process.
            if not self._locks(descriptor, fcntl.LOCK_SH):
                return True
            self._record.unlink(missing_ok=True)
            return False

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

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Not with `lock_at`, which is slow: a local agent asks before each of its requests."""
        with writing(self.folder):
            descriptor = os.open(self._lock_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _locks(self, descriptor: int, how: int) -> bool:
        with writing(self.folder), suppress(BlockingIOError):
            fcntl.flock(descriptor, how | fcntl.LOCK_NB)
            return True
        return False

    @property
    def _stay_stopped(self) -> Path:
        return self.folder / "stopped"

    @property
    def _record(self) -> Path:
        return self.folder / "running.json"

    @property
    def _lock_file(self) -> Path:
        return self.folder / "running.lock"
