"""Garbage collection, and the expiry of kept refs."""

import asyncio
import logging
import shutil
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from buzz_core.errors import StorageError
from buzz_core.local.files import write_private
from relay.git import kept, quarantine
from relay.git.process import GitProcessError, run
from relay.git.repo_store import GC_LOCK, REFS_LOCK, RepoStore, locked

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 6 * 3600
_LONGEST_WAIT_SECONDS = 600  # The loop's clock stands still while a laptop sleeps.
_ABANDONED_SECONDS = 86_400
_PRUNE_DUE = "buzz-prune-due"
"""This file outlasts a crash between the removal of kept refs and that of their objects."""


def repack_if_due(path: Path) -> None:
    """Git goes on in the background. It spares recent objects, so pushes need not wait."""
    try:
        with suppress(BlockingIOError), locked(path, GC_LOCK, wait=False) as lock:
            run("--git-dir", path, "gc", "--auto", "--quiet", locks=[lock])
    except (GitProcessError, OSError) as error:
        log.error("Cannot repack %s: %s", path, error)


def drop(path: Path, entries: Collection[kept.KeptRefEntry]) -> None:
    """Remove kept refs. `prune` then removes their objects."""
    with locked(path, REFS_LOCK):
        write_private(path / _PRUNE_DUE, b"")
        kept.remove(path, entries)


def prune(path: Path) -> None:
    """Pushes wait meanwhile, since one could come to need an object that is being removed."""
    if not (path / _PRUNE_DUE).exists():
        return
    with locked(path, GC_LOCK) as gc_lock, locked(path, REFS_LOCK) as refs_lock:
        command = ("gc", "--quiet", "--force", "--prune=now")
        run("--git-dir", path, *command, locks=[gc_lock, refs_lock])
        (path / _PRUNE_DUE).unlink(missing_ok=True)


def sweep(path: Path) -> None:
    """Remove what has expired, and what a crash left behind."""
    for folder in path.glob(f"objects/{quarantine.PREFIX}*"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(folder)
    if expired := [entry for entry in kept.entries_in(path) if entry.has_expired]:
        drop(path, expired)
    prune(path)


@asynccontextmanager
async def sweeping(repo_store: RepoStore) -> AsyncIterator[None]:
    """Sweep every repository now, and every few hours until the block ends."""
    task = asyncio.create_task(_keep_sweeping(repo_store))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_sweeping(repo_store: RepoStore) -> None:
    while True:
        due = time.time() + _SWEEP_SECONDS
        for path in list(repo_store.stored()):
            try:
                await asyncio.to_thread(sweep, path)
            except (StorageError, OSError) as error:
                log.error("Cannot remove the expired refs of %s: %s", path, error)
        while (left := due - time.time()) > 0:
            await asyncio.sleep(min(left, _LONGEST_WAIT_SECONDS))
