"""A git folder of our own in which trees are built and merged, so that no repository changes."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from buzz_agents.checkouts import folders, git, own_clone
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.source.owner_repository import OwnerRepository
from buzz_core.local.files import private_folder

_SETTINGS = (
    *(("core.bare", "false"), ("core.fsync", "none"), ("merge.directoryRenames", "false")),
    ("core.protectHFS", "true"),  # Hosts refuse a name that is `.git` on any system.
)
_LEFTOVER_SECONDS = 24 * 3600
_ABSENT = b"000000"


class TreeEntry(NamedTuple):
    mode: bytes
    id: bytes

    @property
    def is_plain_file(self) -> bool:
        return self.mode.startswith(b"100")


Files = Mapping[bytes, TreeEntry | None]
"""By name. `None` is for a file that is not there."""


class ChangedEntries(NamedTuple):
    old: Files
    new: Files


class MergeResult(NamedTuple):
    tree: str
    conflicts: list[bytes]


class ScratchRepository:
    def __init__(self, folder: Path, object_format: str, borrowed: Iterable[Path]) -> None:
        self.folder, self._git_folder = folder, folder / "git"
        own_clone.make_git_folder(self._git_folder, object_format, _SETTINGS)
        self._borrowed: list[Path] = []
        self._trees: dict[str, str] = {}
        self._built: dict[object, str] = {}
        self.borrow(*borrowed)
        self._no_object = b"0" * (40 if object_format == "sha1" else 64)
        self.git = self._git_in(self.new_folder())
        self.objects = {"GIT_OBJECT_DIRECTORY": str(self._git_folder / "objects")}
        """With these, the owner's git reads and writes objects here."""

    @classmethod
    @contextmanager
    def under(
        cls, parent: Path, object_format: str, borrowed: Iterable[Path]
    ) -> Iterator["ScratchRepository"]:
        folders.remove_old(private_folder(parent), _LEFTOVER_SECONDS)
        folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            yield cls(folder, object_format, borrowed)
        finally:
            with suppress(OSError):
                folders.remove(folder)

    @classmethod
    @contextmanager
    def of(cls, checkout: Checkout, facts: OwnerRepository) -> Iterator["ScratchRepository"]:
        """It reads the objects of a task's snapshots and of its project."""
        borrowed = [checkout.snapshot_objects, *facts.object_folders]
        with cls.under(checkout.scratch_folder, facts.object_format, borrowed) as scratch:
            scratch.cut_history_at(facts.shallow_commits)
            yield scratch

    def borrow(self, *object_folders: Path) -> None:
        self._borrowed += filter(os.path.isdir, object_folders)
        own_clone.borrow(self._git_folder, self._borrowed)

    def cut_history_at(self, shallow_commits: bytes) -> None:
        if shallow_commits:
            (self._git_folder / "shallow").write_bytes(shallow_commits)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @cached_property
    def empty_tree(self) -> str:
        return self.git.run("mktree").decode().strip()

    def tree_of(self, commit: str) -> str:
        """No commit has the empty tree, and so does one that the repository has lost."""
        if commit and commit not in self._trees:
            wanted = ("rev-parse", "-q", "--verify", f"{commit}^{{tree}}")
            self._trees[commit] = self.git.run(*wanted, most_code=1).decode().strip()
        return self._trees.get(commit) or self.empty_tree

    def files_in(self, tree: str) -> dict[bytes, TreeEntry]:
        lines = (x.partition(b"\t") for x in git.names_in(self.git.run("ls-tree", "-rz", tree)))
        return {name: TreeEntry(*entry.split()[::2]) for entry, _, name in lines}

    def difference(self, old: str, new: str) -> ChangedEntries:
        words = git.names_in(self.git.run("diff-tree", "-r", "-z", old, new)) if old != new else []
        before: dict[bytes, TreeEntry | None] = {}
        after: dict[bytes, TreeEntry | None] = {}
        for line, name in zip(words[::2], words[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = line[1:].split()
            before[name] = None if old_mode == _ABSENT else TreeEntry(old_mode, old_id)
            after[name] = None if new_mode == _ABSENT else TreeEntry(new_mode, new_id)
        return ChangedEntries(before, after)

    def tree_with(self, files: Files, tree: str = "") -> str:
        """Git drops what is in a file's way, and passes over a name that it forbids."""
        key = (tree, frozenset(item for item in files.items() if tree or item[1]))
        if key not in self._built:
            self._built[key] = self._build(files, tree)
        return self._built[key]

    def _build(self, files: Files, tree: str) -> str:
        own = self._git_in(self.new_folder())
        if tree:
            own.run("read-tree", tree)
        own.run("update-index", "-z", "--index-info", given=self.index_lines(files))
        return own.run("write-tree", "--missing-ok").decode().strip()

    def index_lines(self, files: Files) -> bytes:
        """For `update-index --index-info`. Removals come first, to make room."""
        ordered = sorted(files.items(), key=lambda item: item[1] is not None)
        absent = TreeEntry(b"0", self._no_object)
        return git.listing_of(b"%s %s\t%s" % (*(entry or absent), name) for name, entry in ordered)

    def merge(self, base: str, ours: str, theirs: str) -> MergeResult:
        if base in (ours, theirs) or ours == theirs:
            return MergeResult(theirs if base == ours else ours, [])
        own = self._git_in(self.new_folder())
        own.run("read-tree", ours)
        own.run("merge-recursive", base, "--", ours, theirs, most_code=1)
        unmerged = git.names_in(own.run("ls-files", "--unmerged", "-z"))
        if names := sorted({line.partition(b"\t")[2] for line in unmerged}):
            return MergeResult("", names)
        return MergeResult(own.run("write-tree", "--missing-ok").decode().strip(), [])

    def _git_in(self, work: Path) -> git.Git:
        """It has no setting that starts a program, so it needs no sandbox."""
        index = work.with_suffix(".index")
        return git.Git(
            None,
            work,
            {"GIT_DIR": self._git_folder, "GIT_WORK_TREE": work, "GIT_INDEX_FILE": index},
        )
