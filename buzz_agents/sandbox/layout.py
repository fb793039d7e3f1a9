"""Which paths a sandbox has. Most are at the same place inside, and the deepest entry decides."""

import os
from collections.abc import Iterable
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

_MAX_LINKS = 40


class Access(Enum):
    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


class MountSource(NamedTuple):
    """What is mounted at a path in place of the host's own. Only bubblewrap can do that."""

    path: Path
    overlay: tuple[Path, Path] | None = None
    """The upper layer, which takes what is written, and an empty work folder beside it."""


class Layout:
    def __init__(self) -> None:
        self.paths: dict[Path, Access] = {}
        """None of these has a symbolic link in it."""
        self.links: dict[Path, Path] = {}
        """The symbolic links on the way to them, each with its target as written."""
        self.sources: dict[Path, MountSource] = {}
        """For those of `paths` that show something else."""
        self._by_parts: dict[tuple[str, ...], Access] = {}
        """The same as `paths`. Every start asks it thousands of times, and `parents` is slow."""

    def access_to(self, path: Path) -> Access:
        parts = path.parts
        found = (self._by_parts.get(parts[:length]) for length in range(len(parts), 0, -1))
        return next(filter(None, found), Access.HIDDEN)

    def resolve(self, path: Path) -> Path | None:
        """Return where it leads, unless by a link that the agent could have pointed there."""
        real, links = _resolve(path)
        return None if self._has_planted(links) else real

    def allow(self, path: Path, access: Access = Access.READ) -> Path | None:
        """Add a path that exists, and return where it leads. Add the writable ones first."""
        if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` can raise
            return None
        real, links = _resolve(path)
        if self._has_planted(links):
            return None
        self.links |= links
        if self.access_to(real) is not Access.WRITE:
            self._set(real, access)
        return real

    def protect(self, path: Path) -> None:
        """Make it read-only, if it would be writable."""
        real = _resolve(path)[0]
        if self.access_to(real) is Access.WRITE:
            self._set(real, Access.READ)

    def protect_all(self, but: Iterable[Path]) -> None:
        """Make read-only all that is writable, except in these folders."""
        kept = [_resolve(each)[0] for each in but]
        for path, access in self.in_order():
            if access is Access.WRITE and not any(map(path.is_relative_to, kept)):
                self._set(path, Access.READ)

    def hide(self, path: Path) -> None:
        """What was allowed below it stays."""
        real = _resolve(path)[0]
        if self.access_to(real) is not Access.HIDDEN and self.paths.get(real) is not Access.WRITE:
            self._set(real, Access.HIDDEN)

    def place(self, path: Path, access: Access, source: MountSource | None = None) -> None:
        """Set a path as it is inside, whatever the host has there."""
        self._set(path, access)
        if source:
            self.sources[path] = source

    def remove(self, path: Path) -> None:
        """The entry above it decides again."""
        del self.paths[path], self._by_parts[path.parts]
        self.sources.pop(path, None)

    def source_of(self, path: Path) -> MountSource:
        """Return where the host keeps what is at `path` inside. Of an overlay, the lower layer."""
        for above in (path, *path.parents) if self.sources else ():
            if source := self.sources.get(above):
                return source._replace(path=source.path / path.relative_to(above))
            if above != path and self.paths.get(above) is Access.HIDDEN:
                break
        return MountSource(path)

    def in_order(self) -> list[tuple[Path, Access]]:
        """Each folder comes before what is in it."""
        return sorted(self.paths.items(), key=lambda entry: entry[0].parts)

    def _set(self, path: Path, access: Access) -> None:
        self.paths[path] = self._by_parts[path.parts] = access

    def _has_planted(self, links: Iterable[Path]) -> bool:
        return any(self.access_to(link.parent) is Access.WRITE for link in links)


def _resolve(path: Path) -> tuple[Path, dict[Path, Path]]:
    """Like `realpath`, but also return the links that were followed."""
    real, rest = "", list(path.absolute().parts[1:])
    links: dict[Path, Path] = {}
    followed = 0
    while rest:
        name = rest.pop(0)
        step = real.rpartition("/")[0] if name == ".." else f"{real}/{name}"
        if followed < _MAX_LINKS and os.path.islink(step):  # noqa: PTH114
            followed += 1
            target = links[Path(step)] = Path(step).readlink()
            real = "" if target.is_absolute() else real
            rest[:0] = target.parts[target.is_absolute() :]
        else:
            real = step
    return Path(real or "/"), links
