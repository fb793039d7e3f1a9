"""Where the local clones for code review are kept, and when they are deleted."""

import asyncio
import shutil
from pathlib import Path

from buzz_core.client.transport.http import HttpClient
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import RepoName

_FOLDER = "reviews"


def path_of(name: RepoName, folder: Path) -> Path:
    """`folder` belongs to one relay and one key."""
    return folder / _FOLDER / name.owner / f"{name.id}.git"


async def prune(http: HttpClient, folder: Path, home: Path) -> None:
    """Erase each copy whose repository the relay no longer shows to this key."""
    await _erase(home / _FOLDER)  # Where 0.1.0 kept the copies of all relays together.
    if not (copies := set((folder / _FOLDER).glob("*/*.git"))):
        return
    shown = await http.query_all(repos.announcements())
    readable = {path_of(RepoName(x.pubkey, repos.id_of(x)), folder) for x in shown}
    for copy in copies - readable:
        await _erase(copy)


async def _erase(folder: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
