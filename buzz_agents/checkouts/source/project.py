"""The repository that an agent's folder is in."""

import os
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.checkouts import git
from buzz_agents.sandbox import agent_files, work_folders

_MAX_POINTER_BYTES = 2**13


@dataclass(frozen=True)
class Project:
    root: Path
    folder: Path
    """The agent's, which is the root or below it."""

    @property
    def name(self) -> str:
        return git.shown(os.fsencode(self.root.name))


def find_project(folder: Path) -> Project | None:
    """Return `None` if the folder is in no work tree, is ignored, or is in one of dotfiles."""
    real = Path(os.path.realpath(folder))
    if not os.path.isdir(real):  # noqa: PTH112 - `Path`'s tests can raise
        return None
    root = next(filter(git_folder_of, (real, *real.parents)), None)
    if root is None or work_folders.holds_a_home(root) or ".git" in real.relative_to(root).parts:
        return None
    if real != root:
        question = ("check-ignore", "--quiet", f"./{real.relative_to(root)}")
        if git.as_owner(root, *question, GIT_DIR=".git", GIT_WORK_TREE=".").returncode == 0:
            return None
    return Project(root, real)


def git_folder_of(root: Path) -> Path | None:
    """In a linked worktree or a submodule, `.git` is a file that names it."""
    folder = pointer(root / ".git", b"gitdir: ") or Path(os.path.realpath(root / ".git"))
    return folder if os.path.lexists(folder / "HEAD") else None


def pointer(file: Path, prefix: bytes = b"") -> Path | None:
    """Return the path that one of git's files holds."""
    copy = agent_files.read(file.parent, file.name, _MAX_POINTER_BYTES)
    text = copy.data.removeprefix(prefix).rstrip(b"\r\n").replace(b"\0", b"") if copy else b""
    return Path(os.path.realpath(file.parent / os.fsdecode(text))) if text else None
