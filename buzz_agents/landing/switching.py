"""Move a branch that is checked out, with its files and its index, all or not at all.

A script does it, and goes on if the harness is killed. If the script is cut short too, it leaves
git's own lock on the index and a journal, from which `recover` finishes it or takes it back.
"""

import os
import shutil
import signal
import stat
import subprocess
from contextlib import suppress

from buzz_agents.checkouts import folders, git
from buzz_agents.landing import work_tree
from buzz_agents.landing.repository import BRANCHES, Repository
from buzz_agents.landing.scratch import ScratchRepository, TreeEntry
from buzz_agents.landing.work_tree import WorkTreeUpdate
from buzz_core.errors import Conflict
from buzz_core.local.files import write_private
from buzz_core.local.stores import Document

_JOURNAL = "buzz-landing"
_CHANGED_MEANWHILE = 75
_SCRIPT = f"""
set -eC
trap '' HUP INT TERM
git=$1 journal=$2 ref=$3 old=$4 new=$5 old_files=$6 new_files=$7 old_index=$8 why=$9
ln "$journal/new-index" "$GIT_DIR/index.lock" ||
    cat "$journal/new-index" >"$GIT_DIR/index.lock" || exit {_CHANGED_MEANWHILE}
index=$(if [ -e "$GIT_DIR/index" ]; then "$git" hash-object --no-filters "$GIT_DIR/index"; fi)
[ "$index $("$git" symbolic-ref HEAD)" = "$old_index $ref" ] || exit {_CHANGED_MEANWHILE}
: >"$journal/started"
GIT_INDEX_FILE=$journal/files-index "$git" -c core.sparseCheckout=false \\
    -c submodule.recurse=false read-tree -m -u "$old_files" "$new_files"
: >"$journal/moving"
"$git" update-ref -m "$why" "$ref" "$new" "$old" ||
    {{ [ $? -gt 128 ] || rm "$journal/moving"; exit 1; }}
rm "$journal/moving"
cp -p "$journal/new-index" "$journal/index"
GIT_INDEX_FILE=$journal/index "$git" update-index -q --refresh || :
mv -f "$journal/index" "$GIT_DIR/index"
rm "$GIT_DIR/index.lock"
rm -r "$journal"
"""
"""A link is made whole or not at all, but not every file system has them."""


class IndexInUse(Conflict):
    """As when an editor runs `git status`."""

    def __init__(self) -> None:
        super().__init__(
            "Another git is at work in the project, or has left .git/index.lock. Nothing has "
            "changed. Try again once it has ended."
        )


class SwitchJournal(Document):
    branch: str
    commit: str
    old_files: str
    new_files: str


def check_unlocked(folder: Repository) -> None:
    if (folder.git_folder / "index.lock").exists():
        raise IndexInUse


def switch(
    folder: Repository,
    scratch: ScratchRepository,
    update: WorkTreeUpdate,
    move: tuple[str, str, str],
    why: str,
    lock: int,
) -> None:
    """`move` is the branch, its commit and its new one. The repository has all the objects."""
    (branch, old, new), journal = move, folder.git_folder / _JOURNAL
    try:
        write_private(journal / "new-index", update.new_index.read_bytes())
        shutil.copymode(update.new_index, journal / "new-index")
        with suppress(FileNotFoundError):  # Git writes no index for no files.
            shutil.copy2(update.files_index, journal / "files-index")
        SwitchJournal(branch, new, update.old_files, update.new_files).save(
            journal / "journal.json"
        )
        given = (BRANCHES + branch, old, new, update.old_files, update.new_files)
        # A pipe would end the script with the harness.
        with (scratch.folder / "errors").open("w+b") as errors:
            script = subprocess.Popen(
                [
                    "/bin/sh",
                    "-c",
                    _SCRIPT,
                    "sh",
                    git.program(),
                    journal,
                    *given,
                    update.old_index_id,
                    why,
                ],
                cwd=folder.root,
                env=folder.variables,
                stdin=subprocess.DEVNULL,
                stdout=errors,
                stderr=errors,
                start_new_session=True,
                pass_fds=[lock],
            )
            if (code := script.wait()) < 0:  # Its git must not go on during the recovery.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(script.pid, signal.SIGKILL)
            errors.seek(0)
            printed = errors.read()
    finally:
        recover(folder, scratch)
    if code and not folder.has_in(branch, new):
        if code == _CHANGED_MEANWHILE:
            raise IndexInUse
        raise Conflict(f"Nothing has changed, since {git.failure(printed)}")


def was_cut_short(repository: Repository) -> bool:
    """Whether any of its work trees has a journal."""
    common = repository.facts.common
    return (common / _JOURNAL).exists() or any(common.glob(f"worktrees/*/{_JOURNAL}"))


def recover(folder: Repository, scratch: ScratchRepository) -> None:
    """The caller holds the `folder_lock` of the repository's git folder."""
    path, lock = folder.git_folder / _JOURNAL, folder.git_folder / "index.lock"
    if journal := SwitchJournal.load(path / "journal.json"):
        has_landed = folder.has_in(journal.branch, journal.commit)
        if not has_landed and (path / "started").exists():
            _put_files_back(folder, scratch, journal)
        if (path / "moving").exists():
            _unlock_branch(folder, journal)
        with suppress(FileNotFoundError):  # The owner may have removed it, and gone on.
            if lock.read_bytes() == (path / "new-index").read_bytes():
                lock.replace(folder.git_folder / "index") if has_landed else lock.unlink()
    folders.remove(path)


def _unlock_branch(folder: Repository, journal: SwitchJournal) -> None:
    """Our git was cut short. It locks HEAD with the branch, and writes our commit in the lock."""
    lock = folder.facts.common / f"{BRANCHES}{journal.branch}.lock"
    with suppress(FileNotFoundError):
        if not journal.commit.encode().startswith(lock.read_bytes().strip()):
            return
        lock.unlink()
    (folder.git_folder / "HEAD.lock").unlink(missing_ok=True)


def _put_files_back(folder: Repository, scratch: ScratchRepository, journal: SwitchJournal) -> None:
    """A file that the owner has edited since stays as it is."""
    change = scratch.difference(journal.old_files, journal.new_files)
    index = scratch.new_folder() / "index"
    found = scratch.files_in(work_tree.as_on_disk(folder, scratch, change.old, index))
    ours = [
        name
        for name, new in change.new.items()
        if found.get(name) != change.old[name] and _is_start_of(scratch, found.get(name), new)
    ]
    for name, status in folders.statuses(folder.root, ours):
        if not stat.S_ISDIR(status.st_mode):
            (path := folders.path_of(folder.root, name)).unlink()
            with suppress(OSError):
                os.removedirs(path.parent)
    variables = {"GIT_INDEX_FILE": str(scratch.new_folder() / "index")}
    given = scratch.index_lines({name: change.old[name] for name in ours})
    folder.run("update-index", "-z", "--index-info", given=given, variables=variables)
    folder.run("checkout-index", "--all", variables=variables)


def _is_start_of(
    scratch: ScratchRepository, found: TreeEntry | None, planned: TreeEntry | None
) -> bool:
    """Git removes a file before it writes the new one, and may be stopped part of the way."""
    if found is None or planned is None or found == planned:
        return found in (None, planned)
    start = scratch.git.run("cat-file", "blob", found.id)
    whole = scratch.git.first_bytes(len(start), "cat-file", "blob", planned.id.decode())
    return whole.startswith(start)
