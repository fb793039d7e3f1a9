"""Read one of the owner's repositories. No command here writes, or compares a file's contents."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.source.project import git_folder_of, pointer
from buzz_agents.sandbox.git_config import Setting
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import InvalidInput

GITLINK = 0o160000

_TREE_ENTRY = re.compile(rb"(\d+) \w+ (\w+)\t([^\0]+)\0")
_INDEX_ENTRY = re.compile(
    rb"(\w+) \d\t([^\0]+)\0  ctime.*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+).*\n"
)
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}

Tree = dict[bytes, tuple[int, bytes]]
"""Each file's mode and object id."""


class FileListing(NamedTuple):
    committed: Tree
    present: set[bytes]
    """Tracked or not, but not ignored. Some may be gone."""
    skipped: set[bytes]
    """Outside a sparse checkout."""
    nested: set[bytes]
    """Submodules and other repositories."""
    ignored: list[bytes]
    """A folder ends in `/`. One that only holds ignored files is listed with them."""


class OwnerRepository:
    def __init__(self, root: Path, support: SandboxSupport | None) -> None:
        if (own := git_folder_of(root)) is None:
            raise InvalidInput("The project is no longer a git repository. Put it back in place.")
        self.root, self._own = root, own
        self.common = pointer(own / "commondir") or own
        self.object_folders = _with_alternates(self.common / "objects")
        """Its own comes first."""
        place = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(root)}
        listed = git.as_owner(root, "config", "--list", "--show-scope", "-z", **place)
        if listed.returncode:
            raise InvalidInput("Git cannot read its settings. Run `git status` in the project.")
        words = os.fsdecode(listed.stdout).split("\0")
        entries = [(x, *y.partition("\n")) for x, y in zip(words[::2], words[1::2], strict=False)]
        self.settings: list[Setting] = [
            (name, value if has_value else "true")
            for scope, name, has_value, value in entries
            if scope in ("local", "worktree")
        ]
        """The repository's own."""
        self.object_format = dict(self.settings).get("extensions.objectformat", "sha1")
        named = {name: value for _, name, _, value in entries}.get("core.excludesfile")
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
        ignore_file = root / os.path.expanduser(usual if named is None else named)  # noqa: PTH111
        self._ignore_file = Path(os.path.realpath(ignore_file if named != "" else os.devnull))
        readable = [own, self.common, *self.object_folders]
        readable += filter(os.path.isfile, [self._ignore_file])
        self._git = git.Git(support, root, place, readable=readable)

    @cached_property
    def head(self) -> str:
        """Empty if there is no commit yet."""
        return self._git.run("rev-parse", "-q", "--verify", "HEAD", most_code=1).decode().strip()

    @cached_property
    def branch(self) -> str:
        """The one that is checked out, or nothing."""
        name = git.as_owner(self.root, "symbolic-ref", "-q", "HEAD", GIT_DIR=str(self._own)).stdout
        return os.fsdecode(name).strip().removeprefix("refs/heads/")

    @property
    def ignore_rules(self) -> bytes:
        """Those that are in no file of the project."""
        texts = (_read(self._ignore_file), _read(self.common / "info/exclude"))
        return b"".join(text.removeprefix(b"\xef\xbb\xbf") + b"\n" for text in texts)

    @property
    def shallow_commits(self) -> bytes:
        return _read(self.common / "shallow")

    @property
    def under_way(self) -> str:
        return next((y for x, y in _UNDER_WAY.items() if (self._own / x).exists()), "")

    def other_worktrees(self) -> list[Path]:
        pointers = map(pointer, self.common.glob("worktrees/*/gitdir"))
        return [each.parent for each in pointers if each and each.parent != self.root]

    def listing(self) -> FileListing:
        with ThreadPoolExecutor() as pool:
            others = pool.submit(self._list, "--cached", "--others", "--stage", "-t")
            ignored = pool.submit(self._list, "--others", "--ignored", "--directory")
            tree = self._git.run("ls-tree", "-rz", self.head) if self.head else b""
        found = FileListing(tree_in(tree), set(), set(), set(), ignored.result())
        for line in others.result():
            is_tracked = not line.startswith(b"?")
            name = line.partition(b"\t" if is_tracked else b" ")[2]
            if name.endswith(b"/") or (is_tracked and line.startswith(b"160000", 2)):
                found.nested.add(name.rstrip(b"/"))
            else:
                found.present.add(name)
            if line.startswith(b"S"):
                found.skipped.add(name)
        return found

    def ignored_matching(self, patterns: list[str]) -> list[bytes]:
        specs = (f":(glob){x}{below}" for x in patterns for below in ("", "/**"))
        return self._list("--others", "--ignored", "--", *specs) if patterns else []

    def unchanged(self, committed: Tree, names: set[bytes]) -> set[bytes]:
        """Of files whose bytes are not the commit's, return those that only a filter has changed.

        The index tells, by their size and date. So no filter, such as that of LFS, has to run.
        """
        if not names:
            return set()
        statuses = dict(folders.statuses(self.root, sorted(names)))
        found = set()
        for match in _INDEX_ENTRY.finditer(self._git.run("ls-files", "-sz", "--debug")):
            if (status := statuses.get(match[2])) and match[1] == committed[match[2]][1]:
                indexed = (int(match[3]) * 10**9 + int(match[4]), int(match[5]))
                if indexed == (status.st_mtime_ns, status.st_size % 2**32):
                    found.add(match[2])
        return found

    def refs(self) -> dict[bytes, bytes]:
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        words = self._git.run("for-each-ref", "--format=%(refname) %(objectname)", *kinds).split()
        return dict(zip(words[::2], words[1::2], strict=True))

    def first_commit(self, *, but_for: str = "") -> str:
        """Return nothing if the commit `but_for` has it too."""
        walk = ("rev-list", "--max-parents=0", "--first-parent", "--ignore-missing", self.head)
        return self._git.run(*walk, *([f"^{but_for}"] if but_for else []), "--").decode().strip()

    def _list(self, *options: str) -> list[bytes]:
        command = ("-c", f"core.excludesFile={self._ignore_file}", "ls-files", "-z")
        return git.names_in(self._git.run(*command, "--exclude-standard", *options))


def tree_in(listing: bytes) -> Tree:
    return {name: (int(mode, 8), id_) for mode, id_, name in _TREE_ENTRY.findall(listing)}


def _with_alternates(objects: Path) -> list[Path]:
    found = [Path(os.path.realpath(objects))]
    for folder in found:
        for line in _read(folder / "info/alternates").splitlines():
            other = Path(os.path.realpath(folder / os.fsdecode(line)))
            if other not in found and (other / "pack").is_dir():
                found.append(other)
    return found


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else b""
    return b""
