"""The one way to read: from a snapshot, within what the reader may see."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from buzz_core.nostr import Filter, Keys
from relay import limits, refusal
from relay.read import views, visibility
from relay.refusal import Refusal
from relay.state import Directory, Principal
from relay.store import Scope, Snapshot, Store, StoreFailure

log = logging.getLogger(__name__)

T = TypeVar("T")

_THREADS = 4
_INLINE_SECONDS = 0.002


@dataclass
class QueryService:
    store: Store
    keys: Keys
    directory: Directory
    why_not_admitted: Callable[[Principal, Snapshot], Refusal | None]
    before_reading: Callable[[Sequence[Filter]], Awaitable[None]]
    _threads: Executor = field(default_factory=lambda: ThreadPoolExecutor(_THREADS, "reader"))

    async def query(
        self, reader: Principal, filters: Sequence[Filter], host: str = ""
    ) -> list[bytes]:
        """Return, as JSON, the stored events that match and that the reader may see.

        `host` is the name by which they called the relay. A thread window is bound to it.
        """
        await self.before_reading(filters)
        read = self._scoped(
            reader, filters, partial(views.answer, views.OverlaySigner(self.keys, host))
        )
        if views.is_small(filters) and not self.store.feed:
            # On SQLite, a page is quicker than the hop to a thread. A slow one is retried there.
            with suppress(StoreFailure), self.store.snapshot(_INLINE_SECONDS) as snapshot:
                return read(snapshot)
        return await self.with_snapshot(read)

    async def count(self, reader: Principal, filters: Sequence[Filter]) -> int:
        await self.before_reading(filters)
        return await self.with_snapshot(self._scoped(reader, filters, views.count))

    async def with_snapshot(self, read: Callable[[Snapshot], T]) -> T:
        def run() -> T:
            with self.store.snapshot(limits.QUERY_SECONDS) as snapshot:
                return read(snapshot)

        return await self.in_thread(run)

    async def in_thread(self, run: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except StoreFailure as failure:
            log.error("Cannot read: %s", failure)
            raise refusal.error("database error") from None

    def close(self) -> None:
        self._threads.shutdown()

    def _scoped(
        self,
        reader: Principal,
        filters: Sequence[Filter],
        read: Callable[[Sequence[tuple[Filter, Scope]], Snapshot], T],
    ) -> Callable[[Snapshot], T]:
        if self.directory.is_banned(reader.key):  # Its request may have begun before the ban.
            raise refusal.blocked(refusal.BANNED)
        requests = [(each, visibility.scope(reader, each, self.directory)) for each in filters]
        version = self.directory.version

        def scoped(store: Snapshot) -> T:
            if store.version() == version:
                return read(requests, store)
            # The snapshot holds a commit that the directory lacks, which may be a removal.
            if refused := self.why_not_admitted(reader, store):
                raise refused
            narrowed = [(x, visibility.narrowed(reader, scope, store)) for x, scope in requests]
            return read(narrowed, store)

        return scoped
