"""Complete a path among the files of the agent's folder, for its owner's composer."""

import asyncio
import heapq
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from buzz_core.errors import BuzzError
from buzz_core.local import git

_MAX_MATCHES = 30
_MAX_PATH_CHARACTERS = 300
_MAX_LISTING_BYTES = 16 * 2**20
_MAX_WALKED = 50_000
_FRESH_SECONDS = 5
_SKIPPED_FOLDERS = ("node_modules", "__pycache__")


class ProjectPaths:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: list[str] = []
        self._listed_at: float | None = None

    async def matching(self, typed: str, added: Sequence[str] = ()) -> list[str]:
        """Those that start with it come first, then those whose name does, then the rest."""
        if self._listed_at is None or time.monotonic() - self._listed_at > _FRESH_SECONDS:
            self._paths = await asyncio.to_thread(_with_folders, await self._files())
            self._listed_at = time.monotonic()
        paths = list({*self._paths, *_with_folders([*added])}) if added else self._paths
        return await asyncio.to_thread(_best, paths, typed.removeprefix("./").casefold())

    async def _files(self) -> list[str]:
        with suppress(BuzzError):
            listing = await git.output_of(
                *("-C", self._folder, "ls-files", "-z", "--cached", "--others"),
                "--exclude-standard",
                limit=_MAX_LISTING_BYTES,
                settings=[("core.fsmonitor", "false")],  # The agent could name a program there.
            )
            if listing:
                return listing.decode(errors="replace").split("\0")[:-1]
        return await asyncio.to_thread(_walk, self._folder)


def _walk(folder: Path) -> list[str]:
    files: list[str] = []
    for count, (parent, folders, names) in enumerate(os.walk(folder)):
        folders[:] = [x for x in folders if not (x.startswith(".") or x in _SKIPPED_FOLDERS)]
        files += (os.path.relpath(Path(parent, x), folder) for x in names if x[0] != ".")
        if len(files) + count > _MAX_WALKED:
            break
    return files


def _with_folders(files: list[str]) -> list[str]:
    usable = [x for x in files if x.isprintable() and len(x) <= _MAX_PATH_CHARACTERS]
    nearest = {path.rpartition("/")[0] for path in usable} - {""}
    folders = {f"{x}/" for each in map(PurePosixPath, nearest) for x in (each, *each.parents[:-1])}
    return [*folders, *usable]


def _best(paths: list[str], typed: str) -> list[str]:
    def rank(path: str) -> tuple[bool, bool, int, str]:
        folded = path.casefold().rstrip("/")
        name = folded.rpartition("/")[2]
        return not folded.startswith(typed), not name.startswith(typed), folded.count("/"), folded

    found = (
        x for x in paths if typed in x.casefold() and not (x.casefold() == typed and x[-1] == "/")
    )
    return heapq.nsmallest(_MAX_MATCHES, found, key=rank)
