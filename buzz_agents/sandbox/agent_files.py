"""Read and write in a folder that a sandbox can change. No link that it made there is followed."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import NamedTuple

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class FileCopy(NamedTuple):
    data: bytes
    changed_at: int
    """In nanoseconds."""


def read(root: Path, name: str, most_bytes: int) -> FileCopy | None:
    """Return `None` unless it is a plain file of at most that size."""
    with suppress(OSError), _folder_of(root, name, create=False) as (folder, last):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(last, flags, dir_fd=folder)
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and status.st_size <= most_bytes:
                return FileCopy(os.read(descriptor, status.st_size), status.st_mtime_ns)
        finally:
            os.close(descriptor)
    return None


def write(root: Path, name: str, copy: FileCopy) -> None:
    with _folder_of(root, name, create=True) as (folder, last):
        temporary = f".new-{os.urandom(8).hex()}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(temporary, flags, 0o600, dir_fd=folder), "wb") as file:
            file.write(copy.data)
            file.flush()
            os.utime(file.fileno(), ns=(copy.changed_at, copy.changed_at))
        shutil.rmtree(last, ignore_errors=True, dir_fd=folder)  # Only a folder goes.
        os.replace(temporary, last, src_dir_fd=folder, dst_dir_fd=folder)


def link(root: Path, name: str, target: Path) -> None:
    """What the sandbox has put in that place stays."""
    with suppress(OSError), _folder_of(root, name, create=True) as (folder, last):
        os.symlink(target, last, dir_fd=folder)


def set_links(root: Path, name: str, targets: Mapping[str, Path]) -> None:
    """Make it a folder with these links and no others. Its files and folders stay."""
    with _folder_of(root, f"{name}/any", create=True) as (folder, _):
        for last in os.listdir(folder):  # noqa: PTH208 - it is a descriptor
            with suppress(OSError):  # It is no link.
                if Path(os.readlink(last, dir_fd=folder)) != targets.get(last):
                    os.unlink(last, dir_fd=folder)
        for last, target in targets.items():
            with suppress(FileExistsError):
                os.symlink(target, last, dir_fd=folder)


def remove(root: Path, name: str) -> None:
    with suppress(OSError), _folder_of(root, name, create=False) as (folder, last):
        os.unlink(last, dir_fd=folder)


def rename(root: Path, name: str, new_last: str) -> None:
    with _folder_of(root, name, create=False) as (folder, last):
        os.rename(last, new_last, src_dir_fd=folder, dst_dir_fd=folder)


@contextmanager
def _folder_of(root: Path, name: str, *, create: bool) -> Iterator[tuple[int, str]]:
    *parents, last = PurePath(name).parts
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for parent in parents:
            if create:
                with suppress(OSError):  # A link or a file in its place. A folder stays.
                    os.unlink(parent, dir_fd=folder)
                with suppress(FileExistsError):
                    os.mkdir(parent, 0o700, dir_fd=folder)
            outer, folder = folder, os.open(parent, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder, last
    finally:
        os.close(folder)
