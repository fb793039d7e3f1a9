"""The objects of a push or a merge, held apart from the repository until that is accepted."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.local.files import sync
from buzz_core.local.git import tail_of
from relay import limits
from relay.git.process import GitProcessError, running

PREFIX = "buzz-incoming-"

_EMPTY_PACK_BYTES = 32
# Many old histories have these, and they harm nobody.
_HARMLESS_FLAWS = (
    "zeroPaddedFilemode badFilemode badTimezone badDate badDateOverflow zeroPaddedDate badEmail "
    "badName missingEmail missingNameBeforeEmail missingSpaceBeforeEmail missingSpaceBeforeDate"
)
_STRICT = "--strict=" + ",".join(f"{flaw}=ignore" for flaw in _HARMLESS_FLAWS.split())


class RepoFull(Exception):
    """The repository would pass its size limit."""


@dataclass(frozen=True)
class Quarantine:
    repository: Path
    folder: Path

    @classmethod
    @contextmanager
    def beside(cls, repository: Path) -> Iterator["Quarantine"]:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=repository / "objects")).absolute()
        try:
            (folder / "pack").mkdir()
            (folder / "info").mkdir()
            (folder / "info/alternates").write_text("..\n")
            yield cls(repository, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def variables(self) -> dict[str, str]:
        """Environment variables with which git sees both the new objects and the repository's."""
        return {"GIT_OBJECT_DIRECTORY": str(self.folder)}

    async def receive(self, pack: AsyncIterator[bytes]) -> None:
        """A pack with no objects always fits, so refs can be moved in a full repository."""
        room = max(await asyncio.to_thread(self._room), _EMPTY_PACK_BYTES)
        command = ("--git-dir", self.repository, "index-pack", "--stdin", "--fix-thin", _STRICT)
        async with running(*command, variables=self.variables) as git:
            assert git.stdin and git.stderr, "both are pipes"
            stderr = asyncio.ensure_future(tail_of(git.stderr))
            async for chunk in pack:
                room -= len(chunk)
                if room < 0:
                    raise RepoFull
                # If git has exited, its stderr says why.
                with suppress(ConnectionError, RuntimeError):
                    git.stdin.write(chunk)
                    await git.stdin.drain()
            git.stdin.close()
            if await git.wait():
                raise GitProcessError(await stderr)

    def install(self) -> None:
        """The size is checked again: a thin pack has grown, and others may have pushed."""
        size = _size_of(self.folder.glob("pack/*.pack"))
        if size <= _EMPTY_PACK_BYTES:
            return
        if size > self._room():
            raise RepoFull
        packs = self.repository / "objects/pack"
        packs.mkdir(exist_ok=True)
        # Git finds a pack by its index, so that comes last.
        for file in sorted(self.folder.glob("pack/pack-*"), key=lambda x: x.suffix == ".idx"):
            file.replace(packs / file.name)
        sync(packs)

    def _room(self) -> int:
        objects = self.repository / "objects"
        used = _size_of(objects.glob("pack/pack-*.pack")) + _size_of(objects.glob("??/*"))
        return limits.REPO_BYTES - used


def _size_of(files: Iterable[Path]) -> int:
    total = 0
    for file in files:
        with suppress(FileNotFoundError):  # Git is repacking.
            total += file.stat().st_size
    return total
