"""Work out what the owner's files and index become when their branch moves. Nothing is written."""

import os
import re
import shutil
import stat
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from buzz_agents.checkouts import folders, git
from buzz_agents.landing.proposal import GITLINK, named
from buzz_agents.landing.repository import Repository
from buzz_agents.landing.scratch import ChangedEntries, Files, ScratchRepository, TreeEntry
from buzz_core.errors import Conflict


class WorkTreeUpdate(NamedTuple):
    """The trees hold only the files that the branch changes, with the owner's edits in them."""

    old_files: str
    new_files: str
    new_staged: str
    files_index: Path
    """An index at `old_files`, with which git notices a later edit."""
    old_index_id: str
    """The hash of the owner's index, or nothing if there is none."""
    new_index: Path


def planned(
    folder: Repository, scratch: ScratchRepository, old_tree: str, new_tree: str
) -> WorkTreeUpdate:
    if under_way := folder.facts.under_way:
        raise Conflict(f"A {under_way} is under way in the project. Finish it, or abort it.")
    change = scratch.difference(old_tree, new_tree)
    _check_room(folder.root, change)
    # As after `git pull`, a submodule's folder stays as it is.
    on_disk = ChangedEntries(*map(_without_submodules, change))

    def merged(ours: str, whose: str, change: ChangedEntries = change) -> str:
        base, theirs = map(scratch.tree_with, change)
        tree, conflicts = scratch.merge(base, ours, theirs)
        if conflicts:
            raise Conflict(
                f"Your {whose} changes to {named(conflicts)} are in the way. Commit or stash them."
            )
        return tree

    files_index = scratch.new_folder() / "index"
    old_files = as_on_disk(folder, scratch, on_disk.old, files_index)
    new_files = merged(old_files, "uncommitted", on_disk)

    new_index, old_index_id = scratch.new_folder() / "index", ""
    if (folder.git_folder / "index").exists():
        shutil.copy2(folder.git_folder / "index", new_index)
        old_index_id = folder.run("hash-object", "--no-filters", new_index).decode().strip()
    variables = scratch.objects | {"GIT_INDEX_FILE": str(new_index)}
    staged, flags = _staged(folder.run("ls-files", "-svz", variables=variables), change.old)
    new_staged = merged(scratch.tree_with(staged), "staged")
    to_stage = scratch.files_in(new_staged)
    given = scratch.index_lines(dict.fromkeys(change.new) | to_stage)
    folder.run("update-index", "-z", "--index-info", given=given, variables=variables)
    for flag, names in flags.items():
        given = git.listing_of(names & to_stage.keys())
        folder.run("update-index", flag, "-z", "--stdin", given=given, variables=variables)
    return WorkTreeUpdate(old_files, new_files, new_staged, files_index, old_index_id, new_index)


def as_on_disk(
    folder: Repository, scratch: ScratchRepository, committed: Files, index: Path
) -> str:
    """Return the tree of those of these files that are there, whatever the owner's index says."""
    present = [
        name
        for name, status in folders.statuses(folder.root, sorted(committed))
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    ]
    variables = scratch.objects | {"GIT_INDEX_FILE": str(index)}
    # With the committed version in the index, git treats line ends and modes as it always has.
    seed = scratch.index_lines({name: committed[name] for name in present})
    folder.run("update-index", "-z", "--index-info", given=seed, variables=variables)
    add = ("-c", "core.safecrlf=false", "update-index", "--add", "--replace", "-z", "--stdin")
    folder.run(*add, given=git.listing_of(present), variables=variables)
    return folder.run("write-tree", variables=variables).decode().strip()


def _without_submodules(files: Files) -> Files:
    return {name: None if x and x.mode == GITLINK else x for name, x in files.items()}


def _staged(listing: bytes, wanted: Files) -> tuple[Files, dict[str, set[bytes]]]:
    """Return their entries, and by option those whose edits the owner has hidden from git."""
    found, flags = {}, defaultdict(set)
    above = {x[: match.start()] for x in wanted for match in re.finditer(b"/", x)}
    for entry, _, name in (line.partition(b"\t") for line in git.names_in(listing)):
        if not entry.endswith(b"0"):
            raise Conflict(f"The project has a conflict in {named([name])}. Resolve that first.")
        # Git would drop a staged file that is in the place of a folder, or the reverse.
        if name in above or folders.top_in(wanted, name):
            tag, mode, object_id, _ = entry.split()
            found[name] = TreeEntry(mode, object_id)
            if tag.upper() == b"S":
                flags["--skip-worktree"].add(name)
            if tag.islower():
                flags["--assume-unchanged"].add(name)
    return found, flags


def _check_room(root: Path, change: ChangedEntries) -> None:
    """Git would remove an ignored file that is in the place of a folder, or the reverse."""
    blocking: set[bytes] = set()
    for name in (x for x, entry in change.new.items() if entry and not change.old[x]):
        blocking.update(each for each, _ in folders.walk(root, name) if each != name)
        while name := folders.parent_of(name):
            path = folders.path_of(root, name)
            if os.path.lexists(path) and (path.is_symlink() or not path.is_dir()):
                blocking.add(name)
    if in_the_way := sorted(blocking - {x for x, entry in change.new.items() if entry is None}):
        raise Conflict(f"In the project's folder, {named(in_the_way)} is in the way. Move it.")
