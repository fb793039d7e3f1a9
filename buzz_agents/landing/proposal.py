"""Merge a task's changes with a commit's tree, without the owner's uncommitted work."""

import re
from collections.abc import Sequence

from buzz_agents.checkouts import folders, git
from buzz_agents.landing.filters import GitFilters, sets_attributes
from buzz_agents.landing.repository import Repository
from buzz_agents.landing.scratch import ChangedEntries, Files, ScratchRepository, TreeEntry
from buzz_core.errors import Conflict, InvalidInput
from buzz_core.text import counted, one_line

GITLINK = b"160000"
_NEW_COMMIT = b"/SUBMODULE_COMMIT"
"""A task has a submodule as plain files. It moves one by adding this file, with a commit's id."""
_MAX_ID_BYTES = 100
_NAMED = 3


class MergeConflict(Conflict):
    """The task and the branch change the same lines, which its agent can resolve."""


class TaskChange:
    """What differs between a task's base and a snapshot, as the repository would store it."""

    def __init__(
        self,
        repository: Repository,
        scratch: ScratchRepository,
        base_commit: str,
        base: str,
        snapshot: str,
    ) -> None:
        self._scratch, self._base_tree = scratch, scratch.tree_of(base_commit)
        self.committed = scratch.files_in(self._base_tree)
        raw = self._with_submodules(scratch.difference(base, snapshot))
        self.filters = GitFilters(repository, scratch, self.committed)
        self.old = self.filters.applied(raw.old)
        if any(map(sets_attributes, raw.new)):
            self.filters = GitFilters(repository, scratch, self.committed, attributes_of=snapshot)
        self.new = self.filters.applied(raw.new)

    def onto(self, commit: str, branch: str, new: Files | None = None) -> str:
        """Return the merged tree. `new` stands in for some of the snapshot's files."""
        scratch, tip = self._scratch, self._scratch.tree_of(commit)
        files = {x: y for x, y in (self.new if new is None else new).items() if y != self.old[x]}
        moved = scratch.difference(self._base_tree, tip)
        # Usually nobody else has touched these files, and there is nothing to merge.
        if overlap(moved.new, files) or any(self.old[x] != self.committed.get(x) for x in files):
            files = dict(self._merged(files, moved, branch))
        tree = scratch.tree_with(files, tip)
        _check_kept(files, scratch.difference(tip, tree))
        return tree

    def _with_submodules(self, raw: ChangedEntries) -> ChangedEntries:
        submodules = {name: x for name, x in self.committed.items() if x.mode == GITLINK}
        old, new = dict(raw.old), dict(raw.new)
        for name, link in submodules.items():
            if entry := new.get(file := name + _NEW_COMMIT):
                del old[file], new[file]
                show = ("cat-file", "blob", entry.id.decode())
                commit = self._scratch.git.first_bytes(_MAX_ID_BYTES, *show).strip()
                if not re.fullmatch(rb"(?!0+$)[0-9a-f]{%d}" % len(link.id), commit):
                    raise InvalidInput(
                        f"{named([file])} does not hold a commit's whole id. Have the agent fix it."
                    )
                old[name], new[name] = link, TreeEntry(GITLINK, commit)
        if inside := [x for x in new if x in raw.new and folders.top_in(submodules, x)]:
            raise InvalidInput(
                f"The task changes {named(inside)} in a submodule, and a landing makes one "
                "repository's commit. Have the agent take that back, or apply the task's diff."
            )
        return ChangedEntries(old, new)

    def _merged(self, files: Files, moved: ChangedEntries, branch: str) -> Files:
        """Only what either side has changed takes part, so the project's size does not count."""
        scratch = self._scratch
        old, committed = ({x: side.get(x) for x in files} for side in (self.old, self.committed))
        before, after = (scratch.tree_with({**moved.old, **side}) for side in (old, files))
        _check_kept(files, scratch.difference(before, after))
        tip = scratch.tree_with({**committed, **moved.new})
        tree, conflicts = scratch.merge(before, tip, after)
        if not conflicts:
            return scratch.difference(tip, tree).new
        # What conflicts with the commit that the task began on is no fault of later ones.
        at_first = scratch.merge(before, scratch.tree_with({**committed, **moved.old}), after)
        if uncommitted := sorted({*conflicts} & {*at_first.conflicts} - moved.new.keys()):
            raise Conflict(
                f"The task builds on your uncommitted changes to {named(uncommitted)}, which a "
                f"landing does not commit. Commit those to {branch} first."
            )
        raise MergeConflict(f"The task conflicts with {branch} in {named(conflicts)}.")


def overlap(one: Files, other: Files) -> bool:
    """Whether a name in either is in the other too, or is a folder of one that is."""
    return any(folders.top_in(x, name) for x, y in ((one, other), (other, one)) for name in y)


def _check_kept(files: Files, made: ChangedEntries) -> None:
    if lost := files.keys() ^ made.new.keys():
        raise InvalidInput(
            f"Git cannot commit {named(sorted(lost))}: it forbids that name, or something else is "
            "in the way. Have the agent rename it."
        )


def reverted(scratch: ScratchRepository, onto: str, landed: str, commit: str) -> str:
    """Return a commit's tree without what came between `onto` and `landed`."""
    tree, conflicts = scratch.merge(*map(scratch.tree_of, (landed, commit, onto)))
    if conflicts:
        raise Conflict(
            f"Later commits change the same lines of {named(conflicts)}, so nothing was "
            f"reverted. Resolve that with: git revert {landed[:10]}"
        )
    return tree


def named(names: Sequence[bytes]) -> str:
    first = ", ".join(one_line(git.shown(name), 80) for name in names[:_NAMED])
    return f"{first} and {counted(len(names) - _NAMED, 'more file')}" if names[_NAMED:] else first
