"""Locks between processes, which a crash frees."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from buzz_agents.checkouts import folders
from buzz_core.local.files import private_folder


class FileLock:
    """Its file is there only while it is held, or after a crash."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None

    def try_lock(self) -> bool:
        while self._file is None:
            private_folder(self._path.parent)
            file = self._path.open("ab")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Its last holder may have removed the file since it was opened.
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(file.fileno()), self._path.stat()):
                        self._file = file
            except BlockingIOError:
                return False
            finally:
                if self._file is None:
                    file.close()
        return True

    def unlock(self) -> None:
        file, self._file = self._file, None
        if file:
            with file, suppress(OSError):
                self._path.unlink()


@contextmanager
def folder_lock(folder: Path) -> Iterator[int]:
    """Wait for other threads and processes. The lock lasts while any process has its descriptor."""
    with folders.entered(folder, b"") as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
