"""Merge two snapshots into a third with git, away from the task's files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.info import MergeConflict
from buzz_agents.checkouts.snapshots.trees import SnapshotRepository, check_contents
from buzz_agents.sandbox import agent_files

_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_MAX_TEXT_BYTES = 2**28
_OURS, _THEIRS = b"2", b"3"


def merge(
    trees: SnapshotRepository, base: str, ours: str, theirs: str, *, called: str
) -> tuple[str, list[MergeConflict]]:
    """Return the merged tree. Markers and the files that keep a side call theirs `called`."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours, []
    for tree in (ours, theirs):
        check_contents(trees.borrowing, base, tree)
        trees.keep_objects(
            x for each in trees.differences(base, tree) for x in (each.old, each.new)
        )
    (folder := trees.scratch / "merged").mkdir()
    run = trees.git_in(folder).run
    run("read-tree", ours)
    labels = {f"GITHEAD_{ours}": "task", f"GITHEAD_{theirs}": called}
    run("merge-recursive", base, "--", ours, theirs, given=b"", most_code=1, **labels)
    sides: dict[bytes, dict[bytes, bytes]] = {}
    for line in git.names_in(run("ls-files", "--unmerged", "-z")):
        entry, _, name = line.partition(b"\t")
        sides.setdefault(name, {})[entry[-1:]] = entry[:-2]
    taken = set(git.names_in(run("ls-files", "-z"))) if sides else set()
    conflicts, entries = [], []
    for name, side in sides.items():
        entries.append(b"0 %s\t%s" % (b"0" * len(ours), name))
        if _OURS in side and _THEIRS in side and has_markers(folder, name):
            conflicts.append(MergeConflict(name, has_markers=True))
            continue
        kept = [side[each] for each in (_OURS, _THEIRS) if each in side]
        other = next(x for x in _other_names(name, called) if x not in taken)
        # Where one side has a folder in this file's place, only the other name is free.
        is_folder = any(x.startswith(name + b"/") for x in taken)
        places = (other,) if is_folder else (name, other)
        entries += (entry + b"\t" + place for entry, place in zip(kept, places, strict=False))
        conflicts.append(
            MergeConflict(name, other_side=other if other in places[: len(kept)] else b"")
        )
    if conflicts:
        run("update-index", "-z", "--index-info", given=git.listing_of(entries))
        marked = git.listing_of(each.name for each in conflicts if each.has_markers)
        run("update-index", "--add", "-z", "--stdin", given=marked)
    return run("write-tree", "--missing-ok").decode().strip(), conflicts


def is_open(work: Path, conflict: MergeConflict, *, has_been_seen: bool) -> bool:
    """A file that one side deleted bears no sign, so an agent's turn settles it."""
    if conflict.has_markers:
        return has_markers(work, conflict.name)
    if conflict.other_side:
        return any(folders.statuses(work, [conflict.other_side]))
    return not has_been_seen


def has_markers(root: Path, name: bytes) -> bool:
    copy = agent_files.read(root, os.fsdecode(name), _MAX_TEXT_BYTES)
    return bool(copy and b"\0" not in copy.data[:8000] and _MARKER.search(copy.data))


def _other_names(name: bytes, called: str) -> Iterator[bytes]:
    other = name + b".from-" + called.encode()
    yield other
    yield from (b"%s-%d" % (other, number) for number in range(2, 2**31))
