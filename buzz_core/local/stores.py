"""JSON documents and SQLite databases that carry a format version."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

import msgspec

from buzz_core.errors import StorageError
from buzz_core.local.files import lock_at, private_folder, write_private, writing


class _Header(msgspec.Struct):
    format: int


class Document(msgspec.Struct):
    """A small record kept as one JSON file."""

    FORMAT: ClassVar[int] = 1

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            text = path.read_text("utf-8-sig")
            refuse_newer(path, msgspec.json.decode(text, type=_Header).format, cls.FORMAT)
            return msgspec.json.decode(text, type=cls)
        except FileNotFoundError:
            return None
        except (OSError, UnicodeError, RecursionError, msgspec.DecodeError) as error:
            raise _unreadable(path, error) from None

    def encoded(self) -> bytes:
        data = msgspec.json.encode({"format": self.FORMAT, **msgspec.to_builtins(self)})
        return msgspec.json.format(data) + b"\n"

    def save(self, path: Path) -> None:
        write_private(path, self.encoded())


def open_database(path: Path | None, migrations: Sequence[str]) -> sqlite3.Connection:
    """Open an owner-only database, or with no path one in memory.

    Script `n` of `migrations` takes format `n` to `n + 1`.
    """
    if path is None:
        return _migrated(Path(":memory:"), migrations, nullcontext)
    with writing(path):
        if not (private_folder(path.parent) / path.name).exists():
            path.touch(0o600)
        return _migrated(path, migrations, partial(lock_at, path.with_name(f".{path.name}.lock")))


def _migrated(
    path: Path, migrations: Sequence[str], lock: Callable[[], AbstractContextManager[object]]
) -> sqlite3.Connection:
    def version() -> int:
        found: int = database.execute("PRAGMA user_version").fetchone()[0]
        refuse_newer(path, found, len(migrations))
        return found

    try:
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA synchronous = FULL")
        # Two programs may open a new file at the same moment, and only one may set it up.
        with nullcontext() if version() == len(migrations) else lock():
            database.execute("PRAGMA journal_mode = WAL")
            done = version()
            for number, script in enumerate(migrations[done:], done + 1):
                database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
    except sqlite3.Error as error:
        # Even reading needs room for a side file, and a sound database must not be moved away.
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise StorageError(f"Cannot open {path}: {error}. Check the free space.") from None
        raise _unreadable(path, error) from None
    return database


@contextmanager
def transaction(database: sqlite3.Connection, path: Path | None) -> Iterator[sqlite3.Connection]:
    try:
        database.execute("BEGIN IMMEDIATE")
        with database:
            yield database
    except sqlite3.Error as error:
        raise StorageError(f"Cannot write {path}: {error}. Check the free space.") from None


def refuse_newer(path: Path, found: int, known: int) -> None:
    if found > known:
        raise StorageError(
            f"{path} was written by a newer buzz-tui (format {found}; this one reads up to "
            f"{known}). Upgrade buzz-tui. The file was left untouched."
        )


def _unreadable(path: Path, error: Exception) -> StorageError:
    cause = error.strerror if isinstance(error, OSError) else error
    return StorageError(f"Cannot read {path}: {cause}. Fix or restore it, or move it away.")
