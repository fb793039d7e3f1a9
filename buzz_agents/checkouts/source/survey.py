"""Decide what a new checkout gets from the owner's folder."""

import os
import stat
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.info import SharedFolder
from buzz_agents.checkouts.source import ignored
from buzz_agents.checkouts.source.owner_repository import FileListing, OwnerRepository, Tree
from buzz_agents.checkouts.source.project import git_folder_of
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

MAX_SHARED_FOLDERS = 500

_HOW_TO_LIST = "To give tasks one, run: git config --add buzz.copy PATH"


class ProjectSurvey:
    def __init__(
        self, owner: OwnerRepository, support: SandboxSupport | None, left_out: Collection[Path]
    ) -> None:
        self._owner, self._root, self._support = owner, owner.root, support
        self._left_out = left_out
        self._worktrees = owner.other_worktrees()
        self.listing = owner.listing()
        self.files: set[bytes] = set()
        """Those that snapshots have."""
        self.committed: Tree = {}
        """What can be read from the owner's objects, submodules' too."""
        self.nested_objects: list[Path] = []
        self.nested: list[bytes] = []
        self.notes: list[str] = []
        self._ignored: list[bytes] = []
        self._add(b"", self.listing)

        self.withheld = {
            folders.name_of(self._root, x) for x in left_out if self._root in x.parents
        }
        self.files = self._allowed(self.files)
        whole = ignored.whole_folders(self._root, self._ignored)
        loose = [x for x in self._ignored if not (x.endswith(b"/") or folders.top_in(whole, x))]
        whole = self._allowed(whole)
        patterns = _patterns(owner)
        listed = (x for x in owner.ignored_matching(patterns) if not x.endswith(b"/"))
        self.ignored_files = self._allowed({*ignored.generated_code(loose), *listed}) - self.files
        """Those that are copied."""
        self.copied = {folders.top_in(whole, name) or name for name in self.ignored_files}
        self.links = dict(ignored.linked_folders(self._root, loose))
        self.links = {x: y for x, y in self.links.items() if self._is_allowed(x, y)}
        self.ignored_files -= self.links.keys()
        self.copied |= self.links.keys()
        self.shared = self._shared({x for x in whole if not _is_named(x, patterns)})
        self._note_absent(whole, loose)

    @property
    def excluded(self) -> set[bytes]:
        paths = (Path(os.fsdecode(each.path)) for each in self.shared)
        shared = {folders.name_of(self._root, x) for x in paths if self._root in x.parents}
        return self.copied | self.withheld | shared

    def _add(self, prefix: bytes, listing: FileListing) -> None:
        self.files.update(prefix + name for name in listing.present)
        self.committed |= {prefix + x: y for x, y in listing.committed.items()}
        self._ignored += (prefix + name for name in listing.ignored)
        names = sorted(prefix + name for name in listing.nested)
        for name, status in folders.statuses(self._root, names):
            path = folders.path_of(self._root, name)
            if not stat.S_ISDIR(status.st_mode):
                self.files.add(name)
            elif path in self._worktrees or any(map(path.is_relative_to, self._left_out)):
                continue
            elif git_folder_of(path):
                self._add_nested(name, OwnerRepository(path, self._support))
            else:  # A submodule that is not set up, though it may have files.
                self.nested.append(name)
                found = folders.walk(self._root, name, lambda x: folders.last_of(x) != b".git")
                self.files.update(each for each, _ in found)

    def _add_nested(self, name: bytes, repository: OwnerRepository) -> None:
        self.nested.append(name)
        listing = repository.listing()
        if repository.object_format == self._owner.object_format:
            self.nested_objects += repository.object_folders
        self._add(name + b"/", listing)

    def _allowed(self, names: set[bytes]) -> set[bytes]:
        return (
            {x for x in names if not folders.top_in(self.withheld, x)} if self.withheld else names
        )

    def _is_allowed(self, name: bytes, target: Path) -> bool:
        is_withheld = folders.top_in(self.withheld, name)
        return not is_withheld and not any(map(target.is_relative_to, self._left_out))

    def _shared(self, names: set[bytes]) -> list[SharedFolder]:
        found = list(ignored.shared_folders(self._root, names, self._worktrees))
        outside = {x for x in self.links.values() if self._root not in x.parents}
        found += (SharedFolder(os.fsencode(path), True) for path in sorted(outside))
        found.sort(key=lambda each: not each.holds_dependencies)
        if len(found) > MAX_SHARED_FOLDERS:
            self.notes.append(
                f"Of {len(found)} ignored folders, only {MAX_SHARED_FOLDERS} are in the task. "
                "Name a setup command in .buzz.toml that makes the others."
            )
        return found[:MAX_SHARED_FOLDERS]

    def _note_absent(self, whole: set[bytes], loose: list[bytes]) -> None:
        absent = {*loose, *(x for x in whole if ignored.is_private(self._root, x))} - self.copied
        names = sorted(
            (x for x in self._allowed(absent) if not ignored.CACHES.intersection(x.split(b"/"))),
            key=lambda name: (name.count(b"/"), name),
        )
        if names:
            first = one_line(", ".join(map(git.shown, names[:5])))
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            self.notes.append(f"Ignored, and so not in the task: {first}{more}. {_HOW_TO_LIST}")


def _patterns(owner: OwnerRepository) -> list[str]:
    paths = [
        PurePosixPath(value) for name, value in owner.settings if name == "buzz.copy" and value
    ]
    for path in paths:
        if path.is_absolute() or not path.parts or ".." in path.parts or path.parts[0] == "~":
            raise InvalidInput(
                "A value of buzz.copy is not a path inside the project. Give each from the "
                "project's root, such as .env or config/*.local, with: git config --edit"
            )
    return list(map(str, paths))


def _is_named(folder: bytes, patterns: list[str]) -> bool:
    """Whether the owner has listed all of it."""
    if not patterns:
        return False
    from wcmatch import glob  # Late: few projects list anything.

    wanted = [x + below for x in patterns for below in ("", "/**")]
    wanted += (x.removesuffix("/**") for x in patterns)
    return glob.globmatch(os.fsdecode(folder), wanted, flags=glob.GLOBSTAR | glob.DOTGLOB)
