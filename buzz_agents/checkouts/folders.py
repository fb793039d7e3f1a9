"""Walk, enter and remove folders that a sandbox can change. No link in them is followed.

A name is git's kind of path: bytes, from a root, with `/` between its parts.
"""

import os
import stat
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_UNREACHABLE = (FileNotFoundError, NotADirectoryError, PermissionError)


@contextmanager
def entered(root: Path, name: bytes, *, create: bool = False) -> Iterator[int]:
    """Yield a folder's descriptor. A link on the way is a `NotADirectoryError`."""
    folder = os.open(root, _FOLDER)
    try:
        for part in filter(None, name.split(b"/")):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            outer, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def parent_of(name: bytes) -> bytes:
    return name.rpartition(b"/")[0]


def last_of(name: bytes) -> bytes:
    return name.rpartition(b"/")[2]


def top_in(names: Container[bytes], name: bytes) -> bytes | None:
    """Return the one of `names` that is this name, or a folder above it."""
    while name and name not in names:
        name = parent_of(name)
    return name or None


def path_of(root: Path, name: bytes) -> Path:
    return root / os.fsdecode(name)


def name_of(root: Path, path: Path) -> bytes:
    return os.fsencode(path.relative_to(root))


def statuses(root: Path, names: Iterable[bytes]) -> Iterator[tuple[bytes, os.stat_result]]:
    """Yield those that are there."""
    for parent, group in groupby(names, parent_of):
        with suppress(*_UNREACHABLE), entered(root, parent) as folder:
            for name in group:
                with suppress(*_UNREACHABLE):
                    yield name, os.lstat(last_of(name), dir_fd=folder)


def walk(
    root: Path, top: bytes = b"", is_wanted: Callable[[bytes], bool] = bool
) -> Iterator[tuple[bytes, os.stat_result]]:
    """Yield all but the folders, at `top` or below it."""
    if top and (found := dict(statuses(root, [top]))) and not stat.S_ISDIR(found[top].st_mode):
        yield top, found[top]
    waiting = [top]
    while waiting:
        parent = waiting.pop()
        with suppress(*_UNREACHABLE), entered(root, parent) as folder, os.scandir(folder) as listed:
            for entry in listed:
                name = (parent + b"/" if parent else b"") + os.fsencode(entry.name)
                if not is_wanted(name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(name)
                else:
                    with suppress(FileNotFoundError):
                        yield name, entry.stat(follow_symlinks=False)


def move(source: Path, target: Path, names: Iterable[bytes]) -> None:
    """Move files to the same names under another root. What is in the way there stays."""
    _carry(source, target, names, os.rename)


def link(
    source: Path, target: Path, names: Iterable[bytes], *, into: bytes = b"", replaces: bool = False
) -> None:
    """Like `move`, but both then have the file. `into` is a folder of the target's."""
    _carry(source, target, names, _link, into, replaces)


def make_writable(root: Path, names: Iterable[bytes]) -> None:
    """Let these files be made and removed, whatever the modes of the folders above them."""
    parents = {b""}
    for name in names:
        while (name := parent_of(name)) not in parents:
            parents.add(name)
    for parent in sorted(parents):
        with suppress(*_UNREACHABLE), entered(root, parent) as folder:
            if not (mode := os.fstat(folder).st_mode) & stat.S_IWUSR:
                os.fchmod(folder, mode | stat.S_IWUSR)


def remove(path: Path) -> None:
    """Remove it whole, whatever its modes and its depth."""
    if not os.path.lexists(path):
        return
    with entered(path.parent, b"") as top:
        waiting = [path.name]
        moved = 0
        while waiting:
            name = waiting.pop()
            if not stat.S_ISDIR(os.lstat(name, dir_fd=top).st_mode):
                os.unlink(name, dir_fd=top)
                continue
            _open_up(name, top)
            with ExitStack() as stack:
                folder = os.open(name, _FOLDER, dir_fd=top)
                stack.callback(os.close, folder)
                for entry in list(stack.enter_context(os.scandir(folder))):
                    if entry.is_dir(follow_symlinks=False):
                        # Moving each folder up keeps paths short and few descriptors open.
                        waiting.append(f"{path.name}.{os.urandom(4).hex()}{(moved := moved + 1)}")
                        _open_up(entry.name, folder)
                        os.rename(entry.name, waiting[-1], src_dir_fd=folder, dst_dir_fd=top)
                    else:
                        os.unlink(entry.name, dir_fd=folder)
            os.rmdir(name, dir_fd=top)


def remove_old(parent: Path, seconds: float) -> None:
    """Remove what a crash, or a sandbox that has long ended, left in a folder."""
    with suppress(OSError):
        for path in list(parent.iterdir()):
            if time.time() - path.lstat().st_ctime > seconds:
                remove(path)


def _open_up(name: str, folder: int) -> None:
    if os.lstat(name, dir_fd=folder).st_mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(name, stat.S_IRWXU, dir_fd=folder, follow_symlinks=False)


def _carry(
    source: Path,
    target: Path,
    names: Iterable[bytes],
    carry: Callable[..., None],
    into: bytes = b"",
    replaces: bool = False,
) -> None:
    for parent, group in groupby(sorted(names), parent_of):
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            entered(source, parent) as old,
            entered(target, into + b"/" + parent, create=True) as new,
        ):
            for last in map(last_of, group):
                if replaces:
                    with suppress(OSError):
                        os.unlink(last, dir_fd=new)
                if not os.access(last, os.F_OK, dir_fd=new, follow_symlinks=False):
                    with suppress(FileNotFoundError, FileExistsError):
                        carry(last, last, src_dir_fd=old, dst_dir_fd=new)


def _link(old: bytes, new: bytes, *, src_dir_fd: int, dst_dir_fd: int) -> None:
    os.link(old, new, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd, follow_symlinks=False)
