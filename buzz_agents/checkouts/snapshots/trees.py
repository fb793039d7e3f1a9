"""The git folder that holds a task's snapshots, as trees.

It has every tree, and each file's contents that differ between any two. The rest are the owner's,
and are copied once the task changes that file. Commands that write do not see the owner's objects,
so git never touches those.
"""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from buzz_agents.checkouts import folders, git, own_clone
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import StorageError
from buzz_core.local.git import GitFailed
from buzz_core.text import one_line

_SETTINGS = (
    *(("core.bare", "false"), ("core.protectNTFS", "false"), ("core.looseCompression", "1")),
    *(("core.fsync", "loose-object"), ("core.fsyncMethod", "batch")),
    ("merge.directoryRenames", "false"),
)
_BYTE_EXACT = "* -text -eol -filter -ident -working-tree-encoding !diff !conflict-marker-size\n"
_TRIES = 3
_SCRATCH_SECONDS = 24 * 3600


class TreeDifference(NamedTuple):
    name: bytes
    old: bytes
    """Its object id, or nothing if there was no such file."""
    new: bytes
    new_mode: bytes


def make(paths: CheckoutPaths, object_format: str, ignore_rules: bytes) -> None:
    own_clone.make_git_folder(paths.snapshots, object_format, _SETTINGS)
    (paths.snapshots / "info/attributes").write_text(_BYTE_EXACT)
    (paths.snapshots / "info/exclude").write_bytes(ignore_rules)


@contextmanager
def opened(
    paths: CheckoutPaths, info: CheckoutInfo, support: SandboxSupport | None, *, is_kept: bool
) -> Iterator["SnapshotRepository"]:
    """Each use has its own index, so no lock of git's is ever in the way.

    Unless `is_kept`, it has its own new objects too, and leaves nothing behind.
    """
    (parent := paths.snapshots / "scratch").mkdir(exist_ok=True)
    folders.remove_old(parent, _SCRATCH_SECONDS)
    outer = Path(tempfile.mkdtemp(dir=parent))
    try:
        (scratch := outer / "scratch").mkdir()
        os.link(paths.snapshots / "index", scratch / "index")
        yield SnapshotRepository(paths, info, support, scratch, is_kept=is_kept)
    finally:
        with suppress(OSError):
            folders.remove(scratch)
            outer.rmdir()


def reader(
    paths: CheckoutPaths, info: CheckoutInfo, support: SandboxSupport | None, *more_objects: Path
) -> git.Git:
    """Return a git for comparing snapshots, which needs no room on the disk."""
    variables: dict[str, str | Path] = {"GIT_DIR": paths.snapshots, "GIT_INDEX_FILE": "none"}
    return _with_objects(
        support, paths.snapshots, variables, [*_owners_objects(info), *more_objects]
    )


class SnapshotRepository:
    def __init__(
        self,
        paths: CheckoutPaths,
        info: CheckoutInfo,
        support: SandboxSupport | None,
        scratch: Path,
        *,
        is_kept: bool,
    ) -> None:
        self.scratch = scratch
        self.unreadable: list[bytes] = []
        """The files that the last `capture` had to leave as they were."""
        self._paths, self._info, self._support = paths, info, support
        self._placeholder = os.urandom(16).hex().encode()
        self._excluded = frozenset(info.excluded)
        self._no_object = b"0" * (40 if info.object_format == "sha1" else 64)
        self._objects = paths.snapshots / "objects"
        self._variables: dict[str, str | Path] = {
            "GIT_DIR": paths.snapshots,
            "GIT_WORK_TREE": paths.work,
            "GIT_INDEX_FILE": scratch / "index",
        }
        self._own_objects = [] if is_kept else [self._objects]
        if not is_kept:
            (scratch / "objects").mkdir()
            self._variables["GIT_OBJECT_DIRECTORY"] = scratch / "objects"
        self._writable = [paths.snapshots if is_kept else scratch]
        self.git = self._git(self._own_objects)

    @cached_property
    def borrowing(self) -> git.Git:
        """A git that sees the owner's objects too."""
        return self._git([*self._own_objects, *_owners_objects(self._info)])

    def git_in(self, folder: Path) -> git.Git:
        """Return a git with another work tree in `scratch`, and an index of its own."""
        own = {"GIT_WORK_TREE": folder, "GIT_INDEX_FILE": folder.with_suffix(".index")}
        return _with_objects(self._support, folder, self._variables | own, [], *self._writable)

    def capture(self) -> str:
        """Return the tree of the files as they are."""
        for _ in range(_TRIES - 1):
            with suppress(GitFailed):  # A process of the task's may be changing them.
                return self._capture()
            (self.scratch / "index.lock").unlink(missing_ok=True)  # A killed git leaves it.
        return self._capture()

    def add(self, names: Iterable[bytes], *options: str) -> str:
        """Put these files in the index as they are, and return its tree."""
        if listing := git.listing_of(names):
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self.git.run(*options, *update, given=listing)
        return self.git.run(*options, "write-tree", "--missing-ok").decode().strip()

    def keep_index(self) -> None:
        """Call when its tree has been noted. It spares the next snapshot from reading the files."""
        (self.scratch / "index").replace(self._paths.snapshots / "index")
        with suppress(FileExistsError):  # Renaming does nothing if both are one file.
            os.link(self._paths.snapshots / "index", self.scratch / "index")

    def differences(self, old: str, new: str) -> list[TreeDifference]:
        return [] if old == new else _differences(self.git.run("diff-tree", "-r", "-z", old, new))

    def keep_objects(self, object_ids: Iterable[bytes]) -> None:
        """Copy them from the owner's repository, as far as it still has them."""
        paths = {x: self._objects / x[:2].decode() / x[2:].decode() for x in object_ids if x}
        wanted = {x for x, path in paths.items() if not path.exists()}
        try:
            self._pack(wanted)
        except GitFailed:
            self._pack(wanted - missing(self.borrowing, wanted))

    def check_out(self, old: str, new: str) -> None:
        """Rewrite the files that differ between the trees. The index must be at `old`."""
        self._git(_owners_objects(self._info), self._paths.work).run(
            "read-tree", "--reset", "-u", old, new
        )

    def untracked(self) -> list[bytes]:
        """Return the files that are neither in the index nor ignored."""
        placeholders: list[bytes] = []
        while True:
            listed = git.names_in(self.git.run("ls-files", "-zo", "--exclude-standard"))
            names = [x for x in listed if not folders.top_in(self._excluded, x.rstrip(b"/"))]
            # Git looks into a nested repository only if the index has a file there.
            nested = [x + self._placeholder for x in names if x.endswith(b"/")]
            if set(nested) <= set(placeholders):
                self._forget(placeholders)
                return [name for name in names if not name.endswith(b"/")]
            self._set(b"100644 " + self._no_object.replace(b"0", b"1"), nested)
            placeholders += nested

    def _capture(self) -> str:
        with ThreadPoolExecutor() as pool:
            compared = pool.submit(self.git.run, "diff-files", "-z")
            forced = pool.submit(self._added_by_force)
            names = set(self.untracked())
        changed = [x for x in _differences(compared.result()) if self._placeholder not in x.name]
        names.update(self._info.from_layers, forced.result(), (each.name for each in changed))
        files = {
            name: status.st_mode
            for name, status in folders.statuses(self._paths.work, sorted(names))
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        }
        self._forget([each.name for each in changed if each.name not in files])
        if any(each.new_mode == b"160000" for each in changed):  # A repository in a file's place.
            return self._capture()
        self.unreadable = [x for x, mode in files.items() if not mode & stat.S_IRUSR]
        return self.add(name for name, mode in files.items() if mode & stat.S_IRUSR)

    def _added_by_force(self) -> list[bytes]:
        """Return the ignored files that the agent's own git tracks."""
        for name, status in folders.statuses(self._paths.work, [b".git/index"]):
            if stat.S_ISREG(status.st_mode):
                with suppress(GitFailed):
                    index = str(folders.path_of(self._paths.work, name))
                    found = self.git.run(
                        "ls-files", "-zci", "--exclude-standard", GIT_INDEX_FILE=index
                    )
                    return [x for x in git.names_in(found) if not folders.top_in(self._excluded, x)]
        return []

    def _forget(self, names: list[bytes]) -> None:
        self._set(b"0 " + self._no_object, names)

    def _set(self, entry: bytes, names: list[bytes]) -> None:
        if names:
            listing = git.listing_of(entry + b"\t" + name for name in names)
            self.git.run("update-index", "-z", "--index-info", given=listing)

    def _pack(self, object_ids: set[bytes]) -> None:
        if object_ids:
            command = ("pack-objects", "-q", "--window=0", str(self._objects / "pack/pack"))
            self.borrowing.run(*command, given=b"\n".join(object_ids) + b"\n")

    def _git(self, objects: list[Path], *writable: Path) -> git.Git:
        return _with_objects(
            self._support, self._paths.work, self._variables, objects, *self._writable, *writable
        )


def missing(reading: git.Git, object_ids: Iterable[bytes]) -> set[bytes]:
    given = b"".join(each + b"\n" for each in object_ids if each)
    lines = reading.run("cat-file", "--batch-check", given=given).splitlines() if given else []
    return {line.split()[0] for line in lines if line.endswith(b" missing")}


def check_contents(reading: git.Git, old: str, new: str) -> None:
    """Refuse if a file that differs between the trees cannot be read in both."""
    differences = _differences(reading.run("diff-tree", "-r", "-z", old, new))
    gone = missing(reading, (x for each in differences for x in (each.old, each.new)))
    if lost := [each.name for each in differences if gone & {each.old, each.new}]:
        raise StorageError(
            f"The project's repository no longer has {one_line(git.shown(lost[0]))} as it was "
            "when the task began. The task's own files are safe. If the project was moved, move "
            "it back. Otherwise open a shell in the task, and copy the files out."
        )


def _owners_objects(info: CheckoutInfo) -> list[Path]:
    paths = (Path(os.fsdecode(each)) for each in (*info.borrowed, *info.nested_objects))
    return list(filter(os.path.isdir, paths))


def _with_objects(
    support: SandboxSupport | None,
    folder: Path,
    variables: dict[str, str | Path],
    objects: list[Path],
    *writable: Path,
) -> git.Git:
    quoted = ('"' + str(x).replace("\\", "\\\\").replace('"', '\\"') + '"' for x in objects)
    variables = variables | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(quoted)}
    readable = [Path(variables["GIT_DIR"]), *objects]
    return git.Git(support, folder, variables, readable=readable, writable=writable)


def _differences(raw: bytes) -> list[TreeDifference]:
    words = git.names_in(raw)
    found = []
    for line, name in zip(words[::2], words[1::2], strict=True):
        _, mode, old, new, _ = line.split()
        found.append(
            TreeDifference(name, old * bool(old.strip(b"0")), new * bool(new.strip(b"0")), mode)
        )
    return found
