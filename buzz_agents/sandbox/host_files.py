"""The files in an agent's folder that the host runs by itself: git's, editors' and runtimes'.

Those that exist are mounted read-only. One that is not there cannot be, short of leaving a
placeholder in the owner's project, so one that the sandbox makes is renamed.
"""

import os
import re
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from buzz_agents.sandbox import agent_files, git_config, toolchains
from buzz_agents.sandbox.agent_files import FileCopy
from buzz_agents.sandbox.layout import Access, Layout
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.review.sensitive import HOST_FILES

SUFFIX = ".from-sandbox"

_FIRST_PARTS = {name: name.partition("/")[0] for name in HOST_FILES}
_IN_A_GIT_FOLDER = ("HEAD", "objects", "refs")
_GIT_CONFIGS = ("config", "config.worktree")
_GIT_FILES = (*_GIT_CONFIGS, "hooks", "commondir")
_HARMLESS_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    rf"|precomposeunicode|sparsecheckout\w*)|extensions\..*|{git_config.FOR_COMMITS}"
    r"|remote\..*\.(url|fetch|promisor|partialclonefilter|tagopt)|submodule\.(.*\.)?(url|active)"
    r"|branch\..*\.(remote|merge|rebase)|push\.\w+|lfs\.repositoryformatversion"
)
_NAMES_A_PATH = re.compile(r"core\.hookspath|include\.path|includeif\..*\.path")
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", ".venv", "target")
_REMEMBERED_FOLDERS = 2**17
"""One that is remembered, and has not changed, costs a search one `lstat`."""
_GITLINK_MODE = bytes.fromhex("0000e000")
_MAX_INDEX_BYTES = 2**28
_GIT_SECONDS = 10
_MAX_CONFIG_BYTES = 2**20


class FilesAtStart(msgspec.Struct, frozen=True):
    """What a folder had when a sandbox started. Anything else may be that sandbox's doing."""

    folder: str
    granted: list[str]
    named: list[str]
    """By git's settings, which the sandbox may change later."""
    protected: list[str]
    links: dict[str, list[int]]
    """A link cannot be mounted over, so it is known by its identity."""


class HostFiles:
    def __init__(
        self,
        folder: Path,
        layout: Layout,
        support: SandboxSupport,
        granted: Collection[Path] = (),
        earlier: FilesAtStart | None = None,
    ) -> None:
        """Protect them in `layout`, which has the folder. The owner has opened `granted`.

        With `earlier`, only those are protected that a sandbox started with then.
        """
        self._folder = Path(os.path.realpath(folder))
        self._layout, self._support, self._granted = layout, support, granted
        self._harmless: dict[Path, int] = {}
        """Git settings that have been read, by when they changed."""
        for path in granted:
            self._put_back(path)
        if own := _repository_outside(self._folder):
            layout.allow(own, Access.WRITE)
        self._git_folders, self._below, pointers = self._search()
        named = (x for each in self._git_folders for x in _paths_named_in(each))
        self._named = [*map(Path, earlier.named if earlier else named)]
        self.at_start = earlier or self._as_now(pointers)
        for name in self.at_start.protected:
            # A link that came later must not shield what it leads to.
            if not os.path.islink(name) or self._is_the_same_link(Path(name)):  # noqa: PTH114
                layout.protect(Path(name))
        self._mounted: dict[Path, list[int]] = {}

    def note_mounts(self) -> None:
        """Call when the layout is complete."""
        layout = self._layout
        guarded = (x for x in layout.paths if layout.access_to(x.parent) is not Access.HIDDEN)
        self._mounted = {x: _identity(x) for x in guarded if layout.paths[x] is not Access.WRITE}

    @property
    def is_writable(self) -> bool:
        return self._layout.access_to(self._folder) is Access.WRITE

    @property
    def has_lost_a_mount(self) -> bool:
        """Replacing a file outside, as `git config` does, takes the mount over it away."""
        return any(_identity(path) != identity for path, identity in self._mounted.items())

    def guards(self, path: Path) -> bool:
        return any(path.is_relative_to(each) for each in self._paths())

    def unprotected(self, *, is_thorough: bool) -> list[Path]:
        """Return those that have come since the start, and would do something."""
        if is_thorough:
            git_folders, below, _ = self._search()
            self._git_folders |= git_folders
            self._below |= below
        paths = dict.fromkeys(self._paths())
        return [x for x in paths if self._is_open(x) and self._has_effect(x)]

    def set_aside(self, path: Path) -> Path:
        """Return its new name. Git's settings are put back without the ones that can run things."""
        root = next(x for x in path.parents if self._layout.paths.get(x) is Access.WRITE)
        new = path.with_name(path.name + SUFFIX)
        if os.path.lexists(new):
            new = path.with_name(f"{new.name}-{os.urandom(3).hex()}")
        kept = self._harmless_part(path) if path.name in _GIT_CONFIGS else None
        agent_files.rename(root, str(path.relative_to(root)), new.name)
        if kept is not None:
            agent_files.write(root, str(path.relative_to(root)), FileCopy(kept, time.time_ns()))
        return new

    def _as_now(self, pointers: list[Path]) -> FilesAtStart:
        paths = [*self._paths(), *(x for x in pointers if x not in self._granted)]
        found = [str(each) for path in paths for each in (path, *_links_in(path))]
        return FilesAtStart(
            folder=str(self._folder),
            granted=[*map(str, self._granted)],
            named=[*map(str, self._named)],
            protected=[*filter(os.path.exists, found)],
            links={x: _identity(Path(x)) for x in filter(os.path.islink, found)},
        )

    def _is_the_same_link(self, path: Path) -> bool:
        return self.at_start.links.get(str(path)) == _identity(path)

    def _put_back(self, path: Path) -> None:
        if path.is_relative_to(self._folder) and not os.path.lexists(path):
            with suppress(OSError):
                agent_files.rename(
                    self._folder, f"{path.relative_to(self._folder)}{SUFFIX}", path.name
                )

    def _paths(self) -> Iterator[Path]:
        in_project = (self._folder / name for name in HOST_FILES)
        in_git = (folder / name for folder in self._git_folders for name in _GIT_FILES)
        for path in (*in_project, *self._below, *in_git, *self._named):
            if path not in self._granted:
                # A link in place of `.github` would lead the host to a folder that is not watched.
                is_redirected = path.parent != self._folder and os.path.islink(path.parent)  # noqa: PTH114
                yield path.parent if is_redirected else path

    def _is_open(self, path: Path) -> bool:
        if self._is_the_same_link(path):
            return False
        return self._layout.access_to(path) is Access.WRITE and os.path.lexists(path)

    def _has_effect(self, path: Path) -> bool:
        with suppress(OSError):
            if path.is_symlink():
                return True
            if path.is_dir():  # Codex's own sandbox makes empty ones, and git makes samples.
                return any(not name.name.endswith(".sample") for name in path.iterdir())
            if path.name == "commondir" and path.parent.parent.name == "worktrees":
                return _read(path).strip() != b"../.."
            if path.name in _GIT_CONFIGS and path.parent in self._git_folders:
                changed_at = path.stat().st_ctime_ns
                if self._harmless.get(path) != changed_at:
                    if not all(self._is_harmless(path, x) for x in _settings(path)):
                        return True
                    self._harmless[path] = changed_at
                return False
            return path.stat().st_size > 0
        return os.path.lexists(path)

    def _is_harmless(self, config: Path, setting: git_config.Setting) -> bool:
        name, value = setting
        if name == "core.worktree":
            return Path(os.path.realpath(config.parent / value)).is_relative_to(self._folder)
        return bool(_HARMLESS_SETTING.fullmatch(name))

    def _harmless_part(self, config: Path) -> bytes:
        with suppress(OSError):
            return git_config.text_of(x for x in _settings(config) if self._is_harmless(config, x))
        return b""

    def _search(self) -> tuple[set[Path], set[Path], list[Path]]:
        """Return the git folders, what tools would run in subfolders, and the `.git` files."""
        work_trees = _submodules(self._folder, self._support)
        bare: list[Path] = []
        files: set[Path] = set()
        waiting = [top := str(self._folder)]
        while waiting:
            folder = waiting.pop()
            names, below = _listing(folder)
            if names:
                work_trees += [Path(folder)] if ".git" in names else []
                bare += [Path(folder)] if names.issuperset(_IN_A_GIT_FOLDER) else []
            if names and folder != top:
                files |= {Path(folder, x) for x, first in _FIRST_PARTS.items() if first in names}
            waiting += below
        git_folders = {*bare, *(x for each in work_trees for x in _git_folders_of(each))}
        return git_folders, files, [*filter(os.path.isfile, (x / ".git" for x in work_trees))]


def _listing(folder: str) -> tuple[frozenset[str], list[str]]:
    """Return the names in it that matter here, and its folders. Each turn waits for this."""
    with suppress(OSError):
        changed_at = os.lstat(folder).st_ctime_ns
        # A change within the clock's tick would leave that date as it is.
        is_settled = time.time_ns() - changed_at > 10**9
        return (_list if is_settled else _list.__wrapped__)(folder, changed_at)
    return frozenset(), []


@lru_cache(maxsize=_REMEMBERED_FOLDERS)
def _list(folder: str, _changed_at: int) -> tuple[frozenset[str], list[str]]:
    with os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing}
    names = sorted(entries.keys() - {".git", *_SKIPPED_FOLDERS})
    below = [entries[name].path for name in names if entries[name].is_dir(follow_symlinks=False)]
    return frozenset(entries.keys() & {".git", *_IN_A_GIT_FOLDER, *_FIRST_PARTS.values()}), below


def _submodules(work_tree: Path, support: SandboxSupport) -> list[Path]:
    """`git status` enters each one in the index, however deep it lies."""
    own = _own_git_folder(work_tree)
    with suppress(OSError):
        index = (own / "index").lstat()
        return [*_gitlinks(work_tree, own, support, index.st_ino, index.st_ctime_ns)]
    return []


@lru_cache(maxsize=64)
def _gitlinks(work_tree: Path, own: Path, support: SandboxSupport, *_version: int) -> list[Path]:
    """Git runs in a sandbox, since a repository's settings can make it start a program."""
    index = agent_files.read(own, "index", _MAX_INDEX_BYTES)
    if not (index and (_GITLINK_MODE in index.data or any(own.glob("sharedindex.*")))):
        return []
    toolchains.add_system(layout := Layout())
    for folder in (work_tree, _repository_outside(work_tree) or work_tree):
        layout.allow(folder)
    command = support.enclosed(layout, work_tree, ["git", "ls-files", "--stage", "-z"])
    with suppress(subprocess.TimeoutExpired):
        listing = subprocess.run(
            command,
            cwd=work_tree,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
        ).stdout
        names = re.findall(rb"(?:\A|\0)160000 \w+ \d\t([^\0]+)", listing)
        return [work_tree / os.fsdecode(name) for name in names]
    return []


def _own_git_folder(work_tree: Path) -> Path:
    return _pointer(work_tree / ".git", b"gitdir:") or Path(os.path.realpath(work_tree / ".git"))


def _git_folders_of(work_tree: Path) -> Iterator[Path]:
    own = _own_git_folder(work_tree)
    for folder in filter(os.path.isdir, {own, _pointer(own / "commondir") or own}):
        yield folder
        for inner in ("worktrees", "modules"):
            for parent, folders, names in os.walk(folder / inner):
                if "HEAD" in names:
                    folders[:] = {"modules", "worktrees"}.intersection(folders)
                    yield Path(os.path.realpath(parent))


def _repository_outside(folder: Path) -> Path | None:
    """Return the git folder of a linked worktree or a submodule, if that names it in turn."""
    if (own := _pointer(folder / ".git", b"gitdir:")) is None:
        return None
    if own.parent.name == "worktrees" and _pointer(own / "gitdir") == folder / ".git":
        return own.parent.parent
    named = dict(git_config.parse(_read(own / "config"))).get("core.worktree")
    return own if named and os.path.realpath(own / named) == str(folder) else None


def _links_in(folder: Path) -> list[Path]:
    """A hook is often a link to a script in the project."""
    with suppress(OSError), os.scandir(folder) as listing:
        return [Path(entry) for entry in listing if entry.is_symlink()]
    return []


def _pointer(file: Path, prefix: bytes = b"") -> Path | None:
    text = _read(file).removeprefix(prefix).strip().replace(b"\0", b"")
    return Path(os.path.realpath(file.parent / os.fsdecode(text))) if text else None


def _paths_named_in(git_folder: Path) -> Iterator[Path]:
    if re.search(rb"(?i)path\s*=", _read(git_folder / "config")):
        for name, value in _settings(git_folder / "config"):
            if _NAMES_A_PATH.fullmatch(name):
                base = git_folder.parent if name == "core.hookspath" else git_folder
                yield Path(os.path.normpath(base / value))


def _settings(config: Path) -> list[tuple[str, str]]:
    """What is too large to read counts as one setting that is not harmless."""
    is_too_large = config.stat().st_size > _MAX_CONFIG_BYTES
    return [("", "")] if is_too_large else git_config.parse(_read(config))


def _read(path: Path) -> bytes:
    copy = agent_files.read(path.parent, path.name, _MAX_CONFIG_BYTES)
    return copy.data if copy else b""


def _identity(path: Path) -> list[int]:
    with suppress(OSError):
        status = path.lstat()
        return [status.st_ino, status.st_ctime_ns if path.is_symlink() else 0]
    return []
