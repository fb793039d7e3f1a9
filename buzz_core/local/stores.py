"""JSON documents and SQLite databases that carry a format version."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from buzz_core.errors import InvalidInput, NewerFormat, StorageError
from buzz_core.local.files import lock_at, private_folder, write_private, writing

_LOG_WAIT_MILLISECONDS = 50

T = TypeVar("T")
Migration = str | Callable[[sqlite3.Connection], None]


class DamagedStore(StorageError):
    """A database's file is not as SQLite wrote it."""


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


def open_database(path: Path | None, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open an owner-only database, or with no path one in memory.

    Step `n` of `migrations` takes format `n` to `n + 1`.
    """
    if path is None:
        return _migrated(Path(":memory:"), migrations, nullcontext)
    with writing(path):
        if not (private_folder(path.parent) / path.name).exists():
            path.touch(0o600)
        return _migrated(path, migrations, partial(lock_at, path.with_name(f".{path.name}.lock")))


def _migrated(
    path: Path, migrations: Sequence[Migration], lock: Callable[[], AbstractContextManager[object]]
) -> sqlite3.Connection:
    def version() -> int:
        found: int = database.execute("PRAGMA user_version").fetchone()[0]
        refuse_newer(path, found, len(migrations))
        return found

    try:
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        # On macOS a plain fsync leaves the data in the drive's cache.
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            database.execute(f"PRAGMA {pragma}")
        # Two programs may open a new file at the same moment, and only one may set it up.
        with nullcontext() if version() == len(migrations) else lock():
            database.execute("PRAGMA journal_mode = WAL")
            done = version()
            for number, step in enumerate(migrations[done:], done + 1):
                _migrate(database, step, number)
    except sqlite3.Error as error:
        # Even reading needs room for a side file, and a sound database must not be moved away.
        if _error_name(error).startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise StorageError(f"Cannot open {path}: {error}. Check the free space.") from None
        raise _unreadable(path, error) from None
    return database


def _migrate(database: sqlite3.Connection, step: Migration, number: int) -> None:
    with database:
        if isinstance(step, str):
            database.executescript(f"BEGIN; {step}")
        else:
            database.execute("BEGIN")
            step(database)
        database.execute(f"PRAGMA user_version = {number}")


def truncate_log(database: sqlite3.Connection) -> bool:
    """Empty the write-ahead log, which holds old versions of pages. A reader can prevent that."""
    (timeout,) = database.execute("PRAGMA busy_timeout").fetchone()
    database.execute(f"PRAGMA busy_timeout = {_LOG_WAIT_MILLISECONDS}")
    try:
        return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        database.execute(f"PRAGMA busy_timeout = {timeout}")


def select(
    database: sqlite3.Connection,
    shape: type[list[T]],
    statement: str,
    parameters: Sequence[Any] | Mapping[str, Any] = (),
) -> list[T]:
    """Return a query's rows, checked against `shape`, since SQLite lets any column hold any type.

    Call it within `reading`, which reports a mismatch as damage.
    """
    rows = database.execute(statement, parameters).fetchall()
    return msgspec.convert(rows, shape, builtin_types=(bytes,))


def find_damage(path: Path) -> str | None:
    """Read a whole database, and return the first thing that is wrong with it."""
    try:
        with closing(sqlite3.connect(path)) as database:
            (finding,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if finding == "ok" else "some of its pages are unreadable"


@contextmanager
def reading(path: Path | None) -> Iterator[None]:
    """Explain a failure to read a database, or to decode what is in it."""
    try:
        yield
    except (sqlite3.Error, msgspec.DecodeError, UnicodeError, InvalidInput) as error:
        raise _unreadable(path, error) from None


@contextmanager
def transaction(database: sqlite3.Connection, path: Path | None) -> Iterator[sqlite3.Connection]:
    try:
        database.execute("BEGIN IMMEDIATE")
        with database:
            yield database
    except sqlite3.Error as error:
        if _is_damage(error):
            raise _unreadable(path, error) from None
        raise StorageError(f"Cannot write {path}: {error}. Check the free space.") from None


def refuse_newer(path: Path, found: int, known: int) -> None:
    if found > known:
        raise NewerFormat(
            f"{path} was written by a newer buzz-tui (format {found}; this one reads up to "
            f"{known}). Upgrade buzz-tui. The file was left untouched."
        )


def _unreadable(path: Path | None, error: Exception) -> StorageError:
    cause = error.strerror if isinstance(error, OSError) else error
    kind = DamagedStore if _is_damage(error) else StorageError
    return kind(f"Cannot read {path}: {cause}. Fix or restore it, or move it away.")


def _is_damage(error: Exception) -> bool:
    """Text that cannot be decoded has no SQLite error code, and a lost table has the plain one."""
    names = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
    name = _error_name(error)
    return not isinstance(error, OSError | sqlite3.ProgrammingError) and (
        not name or name.startswith(names)
    )


def _error_name(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")
