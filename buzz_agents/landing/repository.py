"""Run git in the owner's repository, with their settings and logins, and with no hook.

A hook would run the task's code outside its sandbox. Filters and signing are the owner's own
programs, and run in the owner's folder, where the task's files are not.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from buzz_agents.checkouts import git
from buzz_agents.checkouts.source.owner_repository import OwnerRepository
from buzz_agents.checkouts.source.project import git_folder_of
from buzz_core.errors import InvalidInput
from buzz_core.local.git import with_settings
from buzz_core.text import one_line

BRANCHES = "refs/heads/"

_SETTINGS = (*git.RUNS_NOTHING, ("core.splitIndex", "false"), ("gc.auto", "0"))
_PASSED_ON = re.compile(r"GIT_(CONFIG|SSH|SSL|ASKPASS|PROXY|AUTHOR_[NE]|COMMITTER_[NE]|EXEC).*")
_NEVER_ASKS = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}


class Repository:
    def __init__(self, root: Path) -> None:
        self.root, self.facts = root, OwnerRepository(root, None)
        self.git_folder = git_folder_of(root) or self.facts.common
        kept = {
            x: y for x, y in os.environ.items() if not x.startswith("GIT_") or _PASSED_ON.match(x)
        }
        place = {"GIT_DIR": str(self.git_folder), "GIT_WORK_TREE": str(root)}
        self.variables = kept | place | _NEVER_ASKS | with_settings(kept, _SETTINGS)

    def attempt(
        self,
        *arguments: str | bytes | Path,
        given: bytes | BinaryIO = b"",
        variables: Mapping[str, str] | None = None,
        settings: Iterable[tuple[str, str]] = (),
        seconds: float = git.SECONDS,
    ) -> subprocess.CompletedProcess[bytes]:
        every = self.variables | with_settings(self.variables, settings) | dict(variables or {})
        return git.completed(self.root, arguments, every, given, seconds)

    def run(
        self,
        *arguments: str | bytes | Path,
        given: bytes | BinaryIO = b"",
        variables: Mapping[str, str] | None = None,
    ) -> bytes:
        done = self.attempt(*arguments, given=given, variables=variables)
        if done.returncode:
            raise git.failure(done.stderr)
        return done.stdout

    def answer(self, *arguments: str) -> str:
        """Return what it prints, or nothing if it fails."""
        done = self.attempt(*arguments)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    def setting(self, name: str) -> str:
        return self.answer("config", "--get", name)

    def commit_of(self, ref: str) -> str:
        return self.answer("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def has_in(self, branch: str, commit: str) -> bool:
        return self.is_ancestor(commit, BRANCHES + branch)

    def is_ancestor(self, commit: str, tip: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", commit, tip).returncode == 0

    @property
    def hooks_folder(self) -> Path:
        """The last value is our own."""
        *owners, _ = self.answer("config", "--type=path", "--get-all", "core.hooksPath").split("\n")
        return self.root / owners[-1] if owners else self.facts.common / "hooks"

    def work_trees(self) -> Iterator["Repository"]:
        """This one comes first. One that was deleted may have another repository in its place."""
        yield self
        roots = self.facts.other_worktrees()
        roots += [self.facts.common.parent] if self.facts.common != self.git_folder else []
        others = (Repository(root) for root in roots if git_folder_of(root))
        yield from (each for each in others if each.facts.common == self.facts.common)

    def folder_on(self, branch: str) -> "Repository | None":
        """Return the work tree in which a branch is checked out, or is being rebased."""
        return next((x for x in self.work_trees() if x._is_on(branch)), None)

    def _is_on(self, branch: str) -> bool:
        rebased = (path.read_bytes().strip() for path in self.git_folder.glob("rebase-*/head-name"))
        return self.facts.branch == branch or os.fsencode(BRANCHES + branch) in rebased

    def chosen_branch(self, named: str, usual: str) -> tuple[str, str]:
        """Return a branch and its commit. Only the one that is checked out may have none yet."""
        for branch in filter(None, [named] if named else [usual, self.facts.branch]):
            if (commit := self.commit_of(BRANCHES + branch)) or branch == self.facts.branch:
                return branch, commit
        if named:
            raise InvalidInput(f"The project has no branch “{one_line(named, 80)}”. Name another.")
        raise InvalidInput("The project's folder is on no branch. Name the one to land on.")
