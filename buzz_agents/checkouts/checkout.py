"""One task's copy of a project."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypedDict, TypeVar, Unpack

from msgspec.structs import replace

from buzz_agents.checkouts import folders, git, landing_notes, locks, own_clone
from buzz_agents.checkouts.creation.builder import CheckoutBuilder, share_objects
from buzz_agents.checkouts.creation.staging import StagingFolder
from buzz_agents.checkouts.errors import explaining
from buzz_agents.checkouts.git_states import GitStates
from buzz_agents.checkouts.info import (
    CheckoutInfo,
    HistoryEntry,
    Snapshot,
    version_after,
)
from buzz_agents.checkouts.mounts import Mounts
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.snapshots import changes, contents, job_files, trees
from buzz_agents.checkouts.snapshots.changes import Changes
from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from buzz_agents.checkouts.snapshots.steps import SnapshotHistory
from buzz_agents.checkouts.source.project import Project
from buzz_agents.sandbox.layout import Layout
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import InvalidInput, NewerFormat, NotFound, StorageError
from buzz_core.local.files import private_folder
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.protocol.tasks.receipts import Contribution

Labelled = TypeVar("Labelled", Snapshot, HistoryEntry)

_COPY_SECONDS = 86400


class CheckoutFields(TypedDict, total=False):
    is_set_up: bool
    is_kept_apart: bool
    is_merged: bool
    shared_with: tuple[str, ...]
    contributions: dict[str, Contribution]


class Checkout:
    """A handle, which `CheckoutStore` gives. Whoever changes the checkout holds its lock."""

    def __init__(
        self,
        home: Path,
        folder: Path,
        task_id: str,
        project: Project,
        support: SandboxSupport | None,
    ) -> None:
        self.id, self.task_id, self.project = folder.name, task_id, project
        self._home, self._paths, self._support = home, CheckoutPaths(folder), support
        self._lock = locks.FileLock(folder.parent / "locks" / self.id)
        self._staging = StagingFolder(folder)
        self._copies = folder.parent / "copies"
        """Checkouts that last only while checks run in them, or while a task is updated."""
        self._landing_note = folder.parent / "landed" / f"{self.id}.json"
        self.scratch_folder = folder.parent / "scratch"
        self.snapshot_objects = self._paths.snapshots / "objects"

    @property
    def exists(self) -> bool:
        return os.path.lexists(self._paths.info)

    @property
    def info(self) -> CheckoutInfo:
        with self.explaining("read the task"):
            if info := CheckoutInfo.load(self._paths.info):
                return info
        raise NotFound("The task's checkout is gone. Ask again to start a new one.")

    @property
    def work_folder(self) -> Path:
        return self._paths.work

    @property
    def folder_inside(self) -> Path:
        """The agent's working directory."""
        if self._support and self._support.can_mount:
            return self.project.folder
        return self.work_folder / self.project.folder.relative_to(self.project.root)

    def try_lock(self) -> bool:
        with self.explaining("lock the task"):
            return self._lock.try_lock()

    def unlock(self) -> None:
        self._lock.unlock()

    def create(
        self,
        *,
        branch: str,
        left_out: Collection[Path] = (),
        parent: "Checkout | None" = None,
        channel: str = "",
        thread_root: str = "",
        job: str = "",
    ) -> None:
        """Start from the owner's folder as it is, or from the latest snapshot of `parent`."""
        own_clone.check_branch(branch)
        if self.exists:
            raise InvalidInput("The task has a checkout already. Discard it to start again.")
        with self.explaining("copy the project"), self._staging.free_path() as staged:
            paths = CheckoutPaths(private_folder(staged))
            making = CheckoutBuilder(paths, self._paths, self._support, branch)
            if parent:
                info = making.from_checkout(parent._paths, parent.info)
            else:
                secret = sorted({Path(os.path.realpath(x)) for x in (*left_out, self._home)})
                secret = [x for x in secret if not self.project.root.is_relative_to(x)]
                cache = self._paths.folder.parent / "projects"
                info = making.from_project(self.project.root, secret, cache)
            self._make_folder_in(paths.work)
            info.task_id, info.thread_root = self.task_id, thread_root
            info.channel, info.job = channel, job
            info.folder, info.parent = os.fsencode(self.project.folder), parent.id if parent else ""
            info.version = info.began_at = version_after(self._staging.deleted_version())
            info.save(paths.info)
            staged.rename(self._paths.folder)

    def update(self, **fields: Unpack[CheckoutFields]) -> None:
        with self._changing("save the task") as info:
            replace(info, **fields).save(self._paths.info)

    def mount(self, layout: Layout) -> None:
        """Call it last, on a layout that is otherwise finished."""
        with self.explaining("prepare the task's sandbox"):
            mounts = Mounts(self._paths, self.info, layout)
            self._make_folder_in(self.work_folder)
            if self._support and self._support.can_mount:
                mounts.mount(self._support)
            else:
                mounts.allow()

    def snapshot(self, *, label: str, by: str, request: str = "") -> bool:
        """Return whether anything changed. Those in a row with the same request are one step."""
        with self._steps("take a snapshot") as steps:
            return steps.snapshot(label, by, request)

    def restart_base(self) -> None:
        """Count changes from the files as they are now. No earlier step can then be undone."""
        with self._changing("take a snapshot") as info, self._trees(info, is_kept=True) as opened:
            states = GitStates(self._paths)
            tree = opened.capture()
            opened.keep_objects(x.old for x in opened.differences(info.steps[-1].tree, tree))
            info.steps, info.undone = [Snapshot(tree, states.save(), states.refs_digest())], []
            info.ignored_digest = contents.ignored_digest(self._paths, opened)
            info.moving, info.history, info.version = None, [], version_after(info.version)
            info.save(self._paths.info)
            opened.keep_index()

    def changes(self, *, is_live: bool = False) -> Changes:
        """From the base to the latest snapshot, or with `is_live` to the files as they are."""
        info = self.info
        base, last = info.steps[0], info.steps[-1]
        with self.explaining("compare the task's files"):
            if is_live:
                with self._trees(info, is_kept=False) as opened:
                    tree = opened.capture()
                    files, diff = changes.between(opened.borrowing, base.tree, tree)
            else:
                reading, tree = trees.reader(self._paths, info, self._support), last.tree
                files, diff = changes.between(reading, base.tree, tree)
        redo = info.undone[-1].step.label if info.undone else ""
        branch = GitStates(self._paths).branch() or info.branch
        return Changes(files, diff, last.label, redo, branch, tree)

    def originals(self, ids: list[bytes]) -> dict[str, str]:
        with self.explaining("read the task's files"):
            return changes.originals(trees.reader(self._paths, self.info, self._support), ids)

    def agents_objects(self) -> git.Git:
        """Return a git that also reads the agent's own commits, as of the last snapshot."""
        saved = self._paths.git_states / ".git/objects"
        return trees.reader(self._paths, self.info, self._support, *filter(Path.is_dir, [saved]))

    def paths_since(self, tree: str) -> list[str]:
        """Return what has changed since a step's tree, or since the base if that step is gone."""
        info = self.info
        old = tree if any(step.tree == tree for step in info.steps) else info.steps[0].tree
        with self.explaining("compare the task's files"):
            reading = trees.reader(self._paths, info, self._support)
            listing = reading.run("diff-tree", "-r", "-z", "--name-only", old, info.steps[-1].tree)
        return [git.shown(name) for name in git.names_in(listing)]

    def write_diff(self, file: BinaryIO) -> None:
        """A failure to write to `file` is raised as it is."""
        info = self.info
        for chunk in self._diff(info):
            file.write(chunk)

    def undo(self) -> str:
        """Return the label of the step that was taken back. Unsaved edits are the latest step."""
        with self._steps("undo") as steps:
            return steps.undo()

    def redo(self) -> str:
        """Edits since the undo are merged with it. A turn that changes something ends redo."""
        with self._steps("redo") as steps:
            return steps.redo()

    def relabel(self, request: str, label: str) -> tuple[str, str]:
        """Give a request's steps another label. Return those of undo and redo."""

        def changed(step: Labelled) -> Labelled:
            return replace(step, label=label) if step.request == request else step

        with self._changing("save the task") as info:
            info.steps, info.history = [*map(changed, info.steps)], [*map(changed, info.history)]
            info.undone = [
                replace(x, before=changed(x.before), step=changed(x.step)) for x in info.undone
            ]
            info.save(self._paths.info)
        return info.steps[-1].label, info.undone[-1].step.label if info.undone else ""

    def history_since(self, version: int) -> list[HistoryEntry]:
        return [entry for entry in self.info.history if entry.version > version]

    def merge(self, job: "Checkout", *, label: str, by: str = "") -> list[str]:
        """Merge a job's latest snapshot as one step. Return the files that conflict.

        The job's commits and ignored files are kept here too, so that it can be deleted.
        """
        theirs = job.info
        with self._steps("merge the job") as steps:
            with job._trees(theirs, is_kept=False) as opened:
                job_files.keep(job._paths, theirs, opened, self.work_folder)
            first_state = theirs.steps[0].git_state
            GitStates(self._paths).keep_commits_of(GitStates(job._paths), first_state)
            share_objects(job._paths, self._paths)
            conflicts = steps.merge(job.id, theirs, label, by)
        for each in job.info.contributions.values():
            self.add_contribution(each)
        job.update(is_merged=True)
        return conflicts

    def add_contribution(self, contribution: Contribution) -> None:
        known = self.info.contributions
        if (joined := contribution.joined(known.get(contribution.agent))) not in known.values():
            self.update(contributions=known | {joined.agent: joined})

    def new_copy(self) -> "Checkout":
        """Return a checkout of the owner's folder as it is now, with this one's objects too.

        It is no task, and the caller deletes it. No file that the agent has written is in it.
        """
        info, folder = self.info, self._copies / f"{self.id}-{os.urandom(8).hex()}"
        folders.remove_old(self._copies, _COPY_SECONDS)
        copy = Checkout(self._home, folder, "", self.project, self._support)
        copy.create(branch=info.branch, left_out=[Path(os.fsdecode(x)) for x in info.left_out])
        with self.explaining("copy the task"):
            share_objects(self._paths, copy._paths)
        return copy

    def check_out(self, tree: str) -> None:
        """For a `new_copy`: give it the files of one of its task's snapshots."""
        with self._changing("copy the task") as info, self._trees(info, is_kept=True) as opened:
            names = (each.name for each in opened.differences(info.steps[-1].tree, tree))
            folders.make_writable(self.work_folder, names)
            opened.check_out(info.steps[-1].tree, tree)

    def rebase(self, label: str) -> None:
        """Merge in the owner's folder as it is now, and count the task's changes from there."""
        copy = self.new_copy()
        try:
            with self._steps("update the task") as steps:
                share_objects(copy._paths, self._paths)
                steps.rebase(copy.info, GitStates(copy._paths), label)
        finally:
            copy.delete()

    def note_landing(self, landing: Landing | None) -> None:
        with self.explaining("land the task"):
            landing_notes.write(self._landing_note, self.info.created_at, landing)

    def noted_landing(self, made_at: int) -> Landing | None:
        with self.explaining("read the task"):
            return landing_notes.read(self._landing_note, made_at)

    def holds(self) -> CheckoutContents:
        info = self.info
        with self.explaining("read the task's files"), self._trees(info, is_kept=False) as opened:
            return contents.of(self._paths, info, opened)

    def delete(self) -> None:
        if self.exists:
            with self._leaving(), self._staging.free_path() as staged:
                self._paths.folder.rename(staged)
            self._remove(*self._copies.glob(f"{self.id}-*"))

    def delete_later(self) -> Callable[[], None]:
        """It is gone at once. Return what removes its files, which is slow in a large project."""
        with self._leaving():
            left = [self._staging.set_aside(), *self._copies.glob(f"{self.id}-*")]
        return lambda: self._remove(*left)

    def move_aside(self) -> None:
        """Keep its files under `outdated/`, where it is no longer a task."""
        with self._leaving():
            outdated = private_folder(self._paths.folder.parent / "outdated")
            self._paths.folder.rename(outdated / f"{self.id}-{time.time_ns()}")

    def explaining(self, action: str) -> AbstractContextManager[None]:
        names = {self.work_folder: ".", self._home: "BUZZ_HOME", self.project.root: "."}
        return explaining(action, names)

    def _remove(self, *paths: Path) -> None:
        for path in paths:
            with suppress(OSError):  # Another agent's check may be removing its copy too.
                folders.remove(path)

    @contextmanager
    def _leaving(self) -> Iterator[None]:
        with self.explaining("delete the task"), locks.folder_lock(self._paths.folder):
            try:
                self._staging.note_deleted(self.info.version)
            except StorageError as error:  # A damaged one can go.
                if isinstance(error, NewerFormat):
                    raise
            yield

    def _diff(self, info: CheckoutInfo) -> Iterator[bytes]:
        with self.explaining("compare the task's files"):
            reading = trees.reader(self._paths, info, self._support)
            yield from changes.diff_of(reading, info.steps[0].tree, info.steps[-1].tree)

    def _make_folder_in(self, work: Path) -> None:
        """Git has no empty folders, and the agent may have removed its own."""
        if self.project.folder != self.project.root:
            name = folders.name_of(self.project.root, self.project.folder)
            with suppress(NotADirectoryError), folders.entered(work, name, create=True):
                pass

    @contextmanager
    def _steps(self, action: str) -> Iterator[SnapshotHistory]:
        with self._changing(action) as info, self._trees(info, is_kept=True) as opened:
            yield SnapshotHistory(self._paths, info, opened)

    @contextmanager
    def _trees(self, info: CheckoutInfo, *, is_kept: bool) -> Iterator[trees.SnapshotRepository]:
        with trees.opened(self._paths, info, self._support, is_kept=is_kept) as opened:
            yield opened

    @contextmanager
    def _changing(self, action: str) -> Iterator[CheckoutInfo]:
        """The lock's holder may have several threads."""
        if not self.exists:
            raise NotFound("The task's checkout is gone. Ask again to start a new one.")
        with self.explaining(action), locks.folder_lock(self._paths.folder):
            yield self.info
