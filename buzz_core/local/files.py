"""Owner-only folders and atomic files."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from buzz_core.errors import StorageError

if TYPE_CHECKING:
    from filelock import BaseFileLock


def home() -> Path:
    """The folder that holds everything we store."""
    if chosen := os.environ.get("BUZZ_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs  # Late: a program that we launch has the variable.

    return platformdirs.user_data_path("buzz-tui")


def agent_folder(key: str, home: Path) -> Path:
    return home / "agents" / key[:16]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write at `path`."""
    try:
        yield
    except OSError as error:
        is_misplaced = isinstance(error, FileNotFoundError | NotADirectoryError)
        remedy = "that its folder exists" if is_misplaced else "its permissions and the free space"
        raise StorageError(f"Cannot write {path}: {error.strerror}. Check {remedy}.") from None


def private_folder(path: Path) -> Path:
    """Create a folder, and any missing parents, that only this account can enter."""
    with writing(path):
        if not path.is_dir():
            private_folder(path.parent)
            path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def private_file(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Write an owner-only file whole or not at all. Without `overwrite`, an existing one wins."""
    with writing(path):
        temporary = private_folder(path.parent) / f".new-{os.urandom(8).hex()}"
        descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                _sync_descriptor(file.fileno())
            (os.replace if overwrite else os.link)(temporary, path)
            sync(path.parent)
        except FileExistsError:
            pass
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write one of the user's files whole or not at all, keeping its mode and any link to it."""
    with writing(path):
        if path.exists() and not path.is_file():
            raise StorageError(f"{path} is not a plain file. Name another.")
        real = Path(os.path.realpath(path))
        temporary = real.with_name(f".new-{os.urandom(8).hex()}")
        try:
            with temporary.open("x+b") as file:
                with suppress(FileNotFoundError):
                    old = real.stat()
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                yield file
                file.flush()
                _sync_descriptor(file.fileno())
            temporary.replace(real)
        finally:
            temporary.unlink(missing_ok=True)


def lock_at(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # Late: a window's first frame needs no lock.

    private_folder(path.parent)
    return FileLock(path, mode=0o600)


def write_private(path: Path, data: bytes, *, overwrite: bool = True) -> None:
    with private_file(path, overwrite=overwrite) as file:
        file.write(data)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk itself."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Not every file system has better."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
