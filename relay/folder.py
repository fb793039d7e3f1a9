"""The one folder in which a relay keeps everything."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from buzz_core.errors import NotFound, StorageError
from buzz_core.local.instance import Instance
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr import Keys
from relay.community import Community
from relay.git.depot import Depot
from relay.refusal import Refusal
from relay.shelf import Shelf
from relay.store import Store, StoreFailure
from relay.store.sqlite import SqliteStore


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "relay.db"

    @property
    def key_file(self) -> Path:
        return self.path / "relay.key"

    @property
    def shelf(self) -> Shelf:
        return Shelf(self.path / "media")

    @property
    def depot(self) -> Depot:
        return Depot(self.path / "git")

    @property
    def instance(self) -> Instance:
        return Instance(self.path)

    def keys(self) -> Keys:
        """A new key would disown every record that the old one signed."""
        if self.database.exists() and not self.key_file.exists():
            raise StorageError(
                f"The relay's key {self.key_file} is missing. Restore it from a backup."
            )
        return ensure_keys(self.key_file)

    def claim(self) -> AbstractContextManager[None]:
        busy = f"A relay already runs on {self.path}. Stop it, or use another --data-dir."
        return self.instance.claim(busy)

    def require(self) -> "Folder":
        if not self.database.exists():
            raise NotFound(f"There is no relay in {self.path}. Name its folder with --data-dir.")
        return self

    @contextmanager
    def store(self) -> Iterator[Store]:
        self.keys()
        if not os.access(self.path, os.W_OK):
            raise StorageError(
                f"{self.path} is read-only. Use its own account, or a writable copy."
            )
        try:
            with closing(SqliteStore(self.database)) as store:
                yield store
        except StoreFailure as failure:
            raise self._failed(failure) from None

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
                yield community
            finally:
                await community.close()

    def _failed(self, failure: Exception) -> StorageError:
        return StorageError(
            f"The database {self.database} failed: {failure}. Check the free space and permissions."
        )
