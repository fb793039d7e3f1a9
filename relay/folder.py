"""The one folder in which a relay keeps everything."""

import os
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractContextManager,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field
from pathlib import Path

from buzz_core.errors import InvalidInput, InvalidKey, NotFound, StorageError
from buzz_core.local.files import sync, write_private
from buzz_core.local.keyfile import ensure_keys, read_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr import Keys
from relay import upgrade
from relay.background.eraser import Eraser
from relay.blob_store import BlobStore
from relay.community import Community
from relay.git.repo_store import RepoStore
from relay.refusal import Refusal
from relay.store import Snapshot, Store, StoreFailure
from relay.store.sqlite import SqliteStore


@dataclass(frozen=True)
class DataFolder:
    path: Path
    url: str | None = field(default=None, repr=False)
    """The URL of the PostgreSQL database, if that is used in place of relay.db."""

    @property
    def database(self) -> Path:
        return self.path / "relay.db"

    @property
    def marker(self) -> Path:
        """A file whose presence says that the events are in PostgreSQL, and relay.db is stale."""
        return self.path / "uses-postgresql"

    @property
    def key_file(self) -> Path:
        return self.path / "relay.key"

    @property
    def next_key_file(self) -> Path:
        """A new key, while `replace-key` runs or after it was interrupted."""
        return self.path / "relay.key.next"

    @property
    def blob_store(self) -> BlobStore:
        return BlobStore(self.path / "media")

    @property
    def repo_store(self) -> RepoStore:
        return RepoStore(self.path / "git")

    @property
    def process_lock(self) -> ProcessLock:
        return ProcessLock(self.path)

    def keys(self) -> Keys:
        """Load or create the relay's key. A new one would disown an existing relay's records."""
        if self.holds_a_relay and not self.key_file.exists():
            raise StorageError(
                f"The relay's key {self.key_file} is missing. Restore it from a backup."
            )
        return ensure_keys(self.key_file)

    def check_key(self, store: Snapshot) -> None:
        """Make sure that the key file has the store's key, by finishing a replacement if needed."""
        if store.is_another_key_current(self.keys().public):
            with suppress(InvalidKey, FileNotFoundError):  # Another process may have been quicker.
                if not store.is_another_key_current(read_keys(self.next_key_file).public):
                    self.next_key_file.replace(self.key_file)
                    sync(self.path)
            if store.is_another_key_current(self.keys().public):
                raise StorageError(
                    f"{self.key_file} is not this relay's present key. "
                    "Restore the one that `buzz-relay replace-key` last wrote."
                )

    def claim(self) -> AbstractContextManager[None]:
        if self.url:
            return nullcontext()
        busy = f"A relay already runs on {self.path}. Stop it, or use another --data-dir."
        return self.process_lock.claim(busy)

    @property
    def holds_a_relay(self) -> bool:
        return self.database.exists() or self.marker.exists()

    def require(self) -> "DataFolder":
        if self.holds_a_relay:
            return self
        remedy = "Name its folder with --data-dir."
        workspace = DataFolder(self.path.parent / "workspace")  # The relay that buzz-tui starts.
        if workspace.holds_a_relay:
            remedy = f"For your own workspace, add --data-dir {shlex.quote(str(workspace.path))}"
        raise NotFound(f"There is no relay in {self.path}. {remedy}")

    @contextmanager
    def store(self, *, is_moving: bool = False) -> Iterator[Store]:
        """Open the store. Only with `is_moving` may it switch between SQLite and PostgreSQL."""
        if not is_moving:
            self._check_database_type()
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise StorageError(
                f"{self.path} is read-only. Use its own account, or a writable copy."
            )
        try:
            with self._postgres(self.url, is_moving) if self.url else self._sqlite() as store:
                if not is_moving:
                    self._record_database_type()
                with store.snapshot() as snapshot:
                    self.check_key(snapshot)
                upgrade.finish(store, self.keys)
                yield store
                self._record_database_type()
        except StoreFailure as failure:
            raise self._failed(failure) from None

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Read an existing relay's store, whether or not it is running."""
        with self.require().store() as store, store.snapshot() as snapshot:
            yield snapshot

    @asynccontextmanager
    async def community(
        self, owner: str | None = None, *, is_open: bool = False
    ) -> AsyncIterator[Community]:
        with self.store() as store:
            community = Community(store, self.keys(), is_open=is_open)
            try:
                try:
                    await community.start(owner)
                except Refusal as refused:
                    raise self._failed(refused) from None
                async with Eraser(community, store, self.blob_store, self.repo_store).running():
                    yield community
            finally:
                await community.close()

    def _sqlite(self) -> AbstractContextManager[Store]:
        self.keys()
        return closing(SqliteStore(self.database))

    @contextmanager
    def _postgres(self, url: str, is_moving: bool) -> Iterator[Store]:
        try:
            from relay.store.postgres import PostgresStore  # Late: its driver is an extra.
        except ImportError:
            raise StorageError(
                "--database needs the extra “postgres”. In the source: pip install '.[postgres]'"
            ) from None
        # Asked first: a process that starts beside this one marks the folder after the database.
        has_history = self.marker.exists() and not is_moving
        with closing(PostgresStore(url)) as store:
            owner = store.prepare(None)
            if has_history and not owner:
                raise StorageError(
                    f"The relay in {self.path} keeps its events in another database; this one is "
                    "empty. Check --database, or use a new --data-dir for a new community."
                )
            owner = owner or store.prepare(self.keys().public)
            with store.snapshot() as snapshot:
                its_keys = {owner, *snapshot.relay_keys()}
            if not self.key_file.exists() or self.keys().public not in its_keys:
                raise StorageError(
                    f"The database belongs to a relay whose key is not in {self.path}. "
                    "Give all its processes the same --data-dir."
                )
            yield store

    def _check_database_type(self) -> None:
        if self.marker.exists() and not self.url:
            raise InvalidInput(
                f"The relay in {self.path} keeps its events in PostgreSQL. Add --database URL."
            )
        if self.url and self.database.exists() and not self.marker.exists():
            raise InvalidInput(
                f"The relay in {self.path} keeps its events in a file. To move them, run "
                "`buzz-relay export --whole FILE` and then `buzz-relay import FILE --database URL`."
            )

    def _record_database_type(self) -> None:
        if self.url and not self.marker.exists():
            write_private(self.marker, b"")
        elif not self.url:
            self.marker.unlink(missing_ok=True)

    def _failed(self, failure: Exception) -> StorageError:
        if self.url:
            return StorageError(
                f"PostgreSQL failed: {failure}. Check --database, and that the server runs."
            )
        return StorageError(
            f"The database {self.database} failed: {failure}. Check the free space and permissions."
        )
