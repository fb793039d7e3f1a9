"""Make and remove a checkout's folder with one rename, so that a crash leaves no half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from buzz_agents.checkouts import folders
from buzz_core.local.files import private_folder

_LEFTOVER_SECONDS = 3600


class StagingFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unfinished = folder.parent / "unfinished"
        self._last_version = folder.parent / "last-version"
        """Its date is the highest version of any deleted checkout, which needs no free space."""

    @contextmanager
    def free_path(self) -> Iterator[Path]:
        """Afterwards it removes what is there, and what a crash has left."""
        folders.remove_old(private_folder(self._unfinished), _LEFTOVER_SECONDS)

        def clear() -> None:
            for path in list(self._unfinished.glob(f"{self._folder.name}*")):
                folders.remove(path)

        clear()
        try:
            yield self._unfinished / self._folder.name
        finally:
            clear()

    def set_aside(self) -> Path:
        """Return where it is now. If the caller does not remove that, a later `free_path` does."""
        return self._folder.rename(private_folder(self._unfinished) / f"x{os.urandom(8).hex()}")

    def deleted_version(self) -> int:
        return self._last_version.stat().st_mtime_ns // 10**6 if self._last_version.exists() else 0

    def note_deleted(self, version: int) -> None:
        version = max(version, self.deleted_version())
        with suppress(OSError):
            self._last_version.touch()
            os.utime(self._last_version, ns=(0, version * 10**6))
