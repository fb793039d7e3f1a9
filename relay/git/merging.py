"""Merge a pull request's commit into its branch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from buzz_core.protocol.git.merges import MergeResult
from buzz_core.protocol.git.repos import short_name
from buzz_core.text import one_line
from relay.git import updates
from relay.git.merge_rules import MergeRules
from relay.git.process import GitProcessError, run
from relay.git.quarantine import Quarantine
from relay.git.repo_store import KEPT, REFS_LOCK, locked, refs_in
from relay.git.updates import RefMove
from relay.refusal import conflict, invalid, restricted

_OLDEST_GIT = (2, 38)  # The first that merges with no work tree.
_NAMED_CHARACTERS = 120  # A client shows only the first 300 of a refusal.
_NOT_IN_A_NAME = re.compile(r"[<>]")


class Committer(NamedTuple):
    name: str
    email: str

    @property
    def variables(self) -> dict[str, str]:
        # Git strips these signs from a name's ends, and refuses one that has nothing else.
        name = _NOT_IN_A_NAME.sub("", self.name).strip(" .,:;\"'\\") or self.email
        fields = {"NAME": name, "EMAIL": self.email}
        return {f"GIT_{x}_{y}": fields[y] for x in ("AUTHOR", "COMMITTER") for y in fields}


class Merged(NamedTuple):
    result: MergeResult
    has_moved: bool
    """False if the branch had the commit already."""


def merge(path: Path, rules: MergeRules, committer: Committer) -> Merged:
    """A refusal changes nothing, and leaves no object behind."""
    with Quarantine.beside(path) as quarantine, locked(path, REFS_LOCK):
        refs = refs_in(path)
        ref = rules.pull.ticket.target_ref or refs.head
        _refuse(rules.why_not_allowed(ref))
        if ref not in refs.commits:
            name = one_line(short_name(ref), 60)
            raise invalid(f"there is no branch {name} to merge it into; push that first")
        git = _Merge(quarantine, ref, refs.commits[ref], rules.pull.commit)
        git.check_is_pushed()
        base = git.base()
        _refuse(rules.why_not_open(is_in_branch=base == git.commit))
        if base == git.commit:
            return Merged(MergeResult(ref, git.earlier_merge()), has_moved=False)
        _refuse(rules.why_not_approved(ref))
        is_fast_forward = base == git.old
        if rules.required_checks(ref):
            _refuse(rules.why_not_checked(ref, *git.contents(), is_fast_forward=is_fast_forward))
        ticket = rules.pull.ticket
        message = f"Merge: {ticket.title}\n\n{ticket.link}\n"
        new = git.commit if is_fast_forward else git.new_commit(message, committer)
        move = RefMove(ref, git.old, new)
        updates.merge(quarantine, refs, move, rules.permissions, rules.actor)
        return Merged(MergeResult(ref, new), has_moved=True)


@dataclass(frozen=True)
class _Merge:
    quarantine: Quarantine
    ref: str
    old: str
    commit: str

    def check_is_pushed(self) -> None:
        """One that only a kept ref holds may have been removed for what is in it."""
        type_ = self._git("cat-file", "--batch-check=%(objecttype)", stdin=f"{self.commit}\n")
        unreachable = ("rev-list", "-1", self.commit, "--not", f"--exclude={KEPT}*", "--all")
        if type_ != "commit" or self._git(*unreachable):
            raise invalid(
                f"no branch of this repository holds the commit {self.commit[:10]}; "
                "ask its author to push it"
            )

    def base(self) -> str:
        try:
            return self._git("merge-base", self.old, self.commit)
        except GitProcessError as failure:
            if failure.stderr:
                raise
        raise conflict(f"it shares no history with {self._branch}; rebase it, and update it")

    def contents(self) -> tuple[bytes, str]:
        """Return the commit's object, and the id of its tree."""
        text = self._git("cat-file", "commit", self.commit)
        return text.encode(), self._git("rev-parse", f"{self.commit}^{{tree}}")

    def earlier_merge(self) -> str:
        """Return the commit that merged it, or itself after a fast-forward."""
        since = f"{self.commit}..{self.old}"
        listing = self._git("rev-list", "--first-parent", "--merges", "--parents", since)
        rows = map(str.split, listing.splitlines())
        return next((row[0] for row in rows if self.commit in row[2:]), self.commit)

    def new_commit(self, message: str, committer: Committer) -> str:
        command = ("commit-tree", self._merged_tree(), "-p", self.old, "-p", self.commit)
        made = self._git(*command, stdin=message, **committer.variables)
        # Only packs leave a quarantine.
        pack, wanted = (
            self.quarantine.folder / "pack/pack",
            f"{made}\n^{self.old}\n^{self.commit}\n",
        )
        self._git("pack-objects", "--quiet", "--revs", str(pack), stdin=wanted)
        return made

    def _merged_tree(self) -> str:
        if tuple(map(int, re.findall(r"\d+", run("version"))[:2])) < _OLDEST_GIT:
            raise invalid(
                f"a merge commit needs git 2.38 on the relay's machine; ask its operator to "
                f"upgrade, or merge {self._branch} into the pull request and update it"
            )
        flags = ("--write-tree", "--name-only", "--no-messages", "-z")
        try:
            return self._git("merge-tree", *flags, self.old, self.commit).rstrip("\0")
        except GitProcessError as failure:
            if not failure.stdout:
                raise
            files = [name for name in failure.stdout.split("\0")[1:] if name]
        raise conflict(
            f"it conflicts with {self._branch}{_in_files(files)}; "
            "merge that branch into it or land it again, and update it"
        )

    @property
    def _branch(self) -> str:
        return one_line(short_name(self.ref), 60)

    def _git(self, *arguments: str, stdin: str = "", **variables: str) -> str:
        path, variables = self.quarantine.repository, self.quarantine.variables | variables
        return run("--git-dir", path, *arguments, stdin=stdin, variables=variables).strip()


def _in_files(files: list[str]) -> str:
    """Git names none for some conflicts between renamed folders."""
    named: list[str] = []
    for name in (one_line(each, _NAMED_CHARACTERS) for each in files):
        if named and len(", ".join([*named, name])) > _NAMED_CHARACTERS:
            return f" in {', '.join(named)} and {len(files) - len(named):,} more"
        named.append(name)
    return f" in {', '.join(named)}" if named else ""


def _refuse(why: str | None) -> None:
    if why:
        raise restricted(why)
