"""Remove deleted data from the disk, in the background.

A deletion's own transaction overwrites the event. This does what is slower or cannot be undone:
files, search indexes and logs, and channels and repositories after their grace period. The pending
work is recorded in the store, so a crash only delays it.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from buzz_core.waiting import wait_for_event
from relay.blob_store import BlobStore
from relay.community import Community, CommunityObserver
from relay.effects import erasure
from relay.git.repo_store import RepoStore
from relay.refusal import Refusal
from relay.state import ClusterSignal, WriteOutcome
from relay.store import FEED_CLEANUP_SECONDS, Store
from relay.write.write_context import WriteContext

log = logging.getLogger(__name__)

_BURST_SECONDS = 0.5
"""Deletions that come within this time share one clean-up."""
_BUSY_SECONDS = 1
_RETRY_SECONDS = 30
_LONGEST_WAIT_SECONDS = 3600  # The loop's clock stands still while a laptop sleeps.


@dataclass
class Eraser(CommunityObserver):
    community: Community
    store: Store
    files: BlobStore
    repo_store: RepoStore
    _has_work: asyncio.Event = field(default_factory=asyncio.Event)
    _is_cleaning: bool = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.community.observers.append(self)
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            # Otherwise it would wait until the next start.
            if (self._is_cleaning or self._has_work.is_set()) and not self.store.feed:
                with suppress(Refusal):
                    await self._clean_up(0)

    def on_deletion(self) -> None:
        self._has_work.set()

    def on_resync(self) -> None:
        self._has_work.set()

    async def _run(self) -> None:
        while True:
            self._has_work.clear()
            self._is_cleaning = True
            wait = await self._erase_due()
            try:
                delay = FEED_CLEANUP_SECONDS if self.store.feed else _BURST_SECONDS
                wait = min(wait, await self._clean_up(delay))
            except Refusal as refused:
                log.error("Cannot erase what was deleted: %s", refused)
                wait = min(wait, _RETRY_SECONDS)
            await wait_for_event(self._has_work, wait)

    async def _erase_due(self) -> float:
        """Erase the channels and repositories that are due. Return the seconds until the next."""
        directory, failed = self.community.directory, set()
        for place, state in directory.awaiting_erasure().items():
            is_due = state.erase_at <= time.time()
            try:
                while is_due:  # One that has no date yet gets it, and is then not due.
                    outcome = await self._write(partial(erasure.advance, self.repo_store, place))
                    is_due = outcome.needs_cleanup
            except Refusal as refused:
                log.error("Cannot erase %s: %s", place, refused)
                failed.add(place)
        waits = (
            _RETRY_SECONDS if place in failed else state.erase_at - time.time()
            for place, state in directory.awaiting_erasure().items()
        )
        return min([_LONGEST_WAIT_SECONDS, *waits])

    async def _clean_up(self, delay: float) -> float:
        """Remove files, and traces in the store. Return the seconds until it is needed again."""
        queries = self.community.queries
        # From a snapshot: no file may go for a deletion that is not yet committed.
        token, files = await queries.with_snapshot(lambda x: (x.cleanup_token(), x.erased_files()))
        if token:
            await asyncio.sleep(delay)
        stuck: set[str] = set()
        if files:
            await self._write(partial(self._remove_files, files, stuck))
        if token:
            while (await self._write(_clean_store)).needs_cleanup:
                pass
            if not await queries.in_thread(self.store.truncate_log):
                return _BUSY_SECONDS  # A long read, such as an export, keeps old pages on disk.
            await self._write(partial(_finish, token))
        self._is_cleaning = False
        return _RETRY_SECONDS if stuck else _LONGEST_WAIT_SECONDS

    def _remove_files(self, hashes: Collection[str], stuck: set[str], write: WriteContext) -> None:
        """A file that cannot be removed is added to `stuck`, and stays among the erased files."""
        for sha256 in hashes:
            try:
                if not write.store.blob(sha256):  # Or else it has been uploaded again.
                    self.files.remove(sha256)
            except OSError as error:
                log.error("Cannot remove an erased file: %s", error)
                stuck.add(sha256)
            else:
                write.store.drop_erased_file(sha256)

    async def _write(self, effect: Callable[[WriteContext], None]) -> WriteOutcome:
        return await self.community.commit(self.community.keys.public, effect)


def _clean_store(write: WriteContext) -> None:
    write.outcome.needs_cleanup = write.store.events.clean_up()
    # This adds a post to the feed, so that an emptied feed keeps its numbering.
    write.outcome.cluster_signal = ClusterSignal()


def _finish(token: str, write: WriteContext) -> None:
    if write.store.cleanup_token() == token:
        write.store.put_cleanup_token(None)
