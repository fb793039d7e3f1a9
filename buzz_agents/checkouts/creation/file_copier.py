"""Copy a project's files, and learn each one's git object id on the way."""

import errno
import fcntl
import hashlib
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from buzz_agents.checkouts import folders, git
from buzz_core.errors import StorageError
from buzz_core.text import one_line

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL
_FICLONE = 0x40049409
_CHUNK_BYTES = 2**20
_TRIES = 3


class CopiedFile(NamedTuple):
    object_id: bytes
    """In hex. Empty for a link, and for a file that would not stop changing."""
    status: os.stat_result
    """The copy's."""


class FileCopier:
    def __init__(self, source: Path, target: Path, object_format: str) -> None:
        self._source, self._target = source, target
        self._hash = getattr(hashlib, object_format)
        self._can_reflink = sys.platform == "linux"

    def copy(self, names: Iterable[bytes]) -> dict[bytes, CopiedFile]:
        """Leave out what has vanished, lies beyond a link, or is neither a file nor a link."""
        copies = {}
        for parent, group in groupby(sorted(names, key=folders.parent_of), folders.parent_of):
            name = parent
            try:
                with (
                    suppress(FileNotFoundError, NotADirectoryError),
                    folders.entered(self._source, parent) as source,
                    folders.entered(self._target, parent, create=True) as target,
                ):
                    for name in group:
                        if copied := self._copy(folders.last_of(name), source, target):
                            copies[name] = copied
            except PermissionError:
                raise StorageError(
                    f"Cannot read {one_line(git.shown(name))} in the project. Make it readable, "
                    "or have git ignore it."
                ) from None
        return copies

    def _copy(self, name: bytes, source: int, target: int) -> CopiedFile | None:
        try:
            old = os.open(name, _READ, dir_fd=source)
        except OSError as error:
            if error.errno == errno.ELOOP:
                return _copy_link(name, source, target)
            if error.errno in (errno.ENOENT, errno.ENXIO, errno.EOPNOTSUPP):  # Or a socket.
                return None
            raise
        try:
            status = os.fstat(old)
            if not stat.S_ISREG(status.st_mode):
                return None
            new = os.open(name, _CREATE, 0o600, dir_fd=target)
            try:
                return self._fill(old, new, status)
            finally:
                os.close(new)
        except FileExistsError:  # Two names of one file, where case does not count.
            return None
        finally:
            os.close(old)

    def _fill(self, old: int, new: int, status: os.stat_result) -> CopiedFile:
        object_id = b""
        for attempt in range(_TRIES):
            if attempt:
                os.ftruncate(new, 0)
            found = self._copy_bytes(old, new, status.st_size)
            before, status = status, os.fstat(old)
            if (before.st_size, before.st_ctime_ns) == (status.st_size, status.st_ctime_ns):
                object_id = found
                break
        os.fchmod(new, status.st_mode & 0o777 | stat.S_IRUSR)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        return CopiedFile(object_id, os.fstat(new))

    def _copy_bytes(self, old: int, new: int, size: int) -> bytes:
        if self._can_reflink:
            try:
                fcntl.ioctl(new, _FICLONE, old)
            except OSError:
                self._can_reflink = False
        digest, done = self._hash(b"blob %d\0" % size), 0
        source = new if self._can_reflink else old
        while done < size and (chunk := os.pread(source, min(size - done, _CHUNK_BYTES), done)):
            if not self._can_reflink:
                chunk = chunk[: os.pwrite(new, chunk, done)]
            digest.update(chunk)
            done += len(chunk)
        return bytes(digest.hexdigest(), "ascii")


def _copy_link(name: bytes, source: int, target: int) -> CopiedFile | None:
    try:
        status, text = os.lstat(name, dir_fd=source), os.readlink(name, dir_fd=source)
    except OSError:
        return None
    os.symlink(text, name, dir_fd=target)
    times = (status.st_atime_ns, status.st_mtime_ns)
    os.utime(name, ns=times, dir_fd=target, follow_symlinks=False)
    return CopiedFile(b"", os.lstat(name, dir_fd=target))
