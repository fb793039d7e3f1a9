"""Take snapshots, and move the task's files from one to another."""

import os
from itertools import pairwise

from msgspec.structs import replace

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.git_states import GitStates
from buzz_agents.checkouts.info import (
    CheckoutInfo,
    HistoryEntry,
    HistoryKind,
    MergeConflict,
    PendingMove,
    Snapshot,
    UndoneStep,
    version_after,
)
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.snapshots import layer_files, merging
from buzz_agents.checkouts.snapshots.trees import SnapshotRepository, TreeDifference, check_contents
from buzz_core.errors import InvalidInput
from buzz_core.local.git import GitFailed
from buzz_core.text import counted, one_line

EDITS = "edits outside a turn"

_LISTED_PATHS = 10
_MAX_HISTORY = 1000
_UNREADABLE = "No snapshot has "


class SnapshotHistory:
    """Each method saves `info` once its work is on the disk."""

    def __init__(self, paths: CheckoutPaths, info: CheckoutInfo, trees: SnapshotRepository) -> None:
        self._paths, self._info, self._trees = paths, info, trees
        self._git_states = GitStates(paths)

    def snapshot(self, label: str = EDITS, by: str = "", request: str = "") -> bool:
        info = self._info
        before = info.encoded()
        self._git_states.remove_stale_locks()
        if not info.moving:
            layer_files.update(self._paths, info, self._trees.git)
        tree = self._trees.capture()
        if info.moving:
            tree = self._recover(info.moving, tree)
        last, refs = info.steps[-1], self._git_states.refs_digest()
        work = self._paths.work
        conflicts = tuple(
            x for x in last.conflicts if merging.is_open(work, x, has_been_seen=bool(by))
        )
        if has_changed := (tree, refs) != (last.tree, last.refs):
            label = one_line(label) or ("a turn" if by else EDITS)
            state = self._git_states.save()
            self._add(Snapshot(tree, state, refs, label, by, request, conflicts, last.merged))
        elif conflicts != last.conflicts:
            info.steps[-1] = replace(last, conflicts=conflicts)
            info.version = version_after(info.version)
        self._note_unreadable()
        if info.encoded() != before:
            info.save(self._paths.info)
        self._trees.keep_index()
        return has_changed

    def undo(self) -> str:
        if move := self._finishes(HistoryKind.UNDO):
            return move.step.label
        if len(self._info.steps) == 1:
            raise InvalidInput("There is nothing to undo: the task is as it began.")
        step = self._info.steps[-1]
        self._move(PendingMove(HistoryKind.UNDO, step, os.urandom(8).hex()))
        return step.label

    def redo(self) -> str:
        if move := self._finishes(HistoryKind.REDO):
            return move.step.label
        if not self._info.undone:
            raise InvalidInput("There is nothing to redo. Only what was just undone can be.")
        last, undone = self._info.steps[-1], self._info.undone[-1]
        before, step = undone.before, undone.step
        if last != before:  # What has been edited or committed since then stays.
            tree, new = merging.merge(self._trees, before.tree, last.tree, step.tree, called="redo")
            step = replace(step, tree=tree, conflicts=_joined(step.conflicts, new))
            if last.refs != before.refs:
                step = replace(step, git_state=last.git_state, refs=last.refs)
        self._move(PendingMove(HistoryKind.REDO, step, undone.set_aside))
        return step.label

    def merge(self, job_id: str, job: CheckoutInfo, label: str, by: str) -> list[str]:
        base, latest = job.steps[0].tree, job.steps[-1]
        move, theirs = self._finishes(HistoryKind.MERGE), latest.tree
        if move and move.step.merged.get(job_id) == theirs:
            return list(self._info.conflicts)
        if any(each.step.merged.get(job_id) == theirs for each in self._info.undone):
            return []
        last = self._info.steps[-1]
        base = last.merged.get(job_id, base)
        tree, new = merging.merge(self._trees, base, last.tree, theirs, called="job")
        if tree != last.tree or new:
            new = self._with_agents(new, base, by)
            self._info.unmarked_conflicts |= job.unmarked_conflicts
            if unmarked := tuple(each for each in new if each.is_unmarked):
                self._info.unmarked_conflicts[job.job] = unmarked
            step = Snapshot(
                tree,
                self._git_states.save(),
                last.refs,
                one_line(label) or "a merge",
                by,
                conflicts=_joined(last.conflicts + latest.conflicts, new),
                merged=last.merged | {job_id: theirs},
            )
            self._move(PendingMove(HistoryKind.MERGE, step))
        return [git.shown(each.name) for each in new]

    def rebase(self, project: CheckoutInfo, its_states: GitStates, label: str) -> None:
        """Merge in a later copy of the project, and count from there. The steps become one."""
        self.snapshot()
        first, last, base = self._info.steps[0], self._info.steps[-1], project.steps[0]
        tree, new = merging.merge(self._trees, first.tree, last.tree, base.tree, called="project")
        self._trees.keep_objects(each.old for each in self._trees.differences(base.tree, tree))
        self._git_states.take(base.git_state, saved_by=its_states)
        step = replace(last, tree=tree, git_state=base.git_state, refs=base.refs, request="")
        step = replace(step, label=label, conflicts=_joined(last.conflicts, new))
        self._move(PendingMove(HistoryKind.UPDATE, step, "", base, project.base_commit))

    def _with_agents(
        self, conflicts: list[MergeConflict], base: str, by: str
    ) -> list[MergeConflict]:
        """Name `by` in each, after those who have changed its file since the job began."""
        steps = self._info.steps if conflicts else []
        start = max((n for n, step in enumerate(steps) if step.tree == base), default=0)
        changed = [
            (step.by, {each.name for each in self._trees.differences(before.tree, step.tree)})
            for before, step in pairwise(steps[start:])
        ]

        def agents(name: bytes) -> tuple[str, ...]:
            earlier = (agent for agent, names in changed if name in names)
            return tuple(filter(None, dict.fromkeys([*earlier, by])))

        return [replace(each, by=agents(each.name)) for each in conflicts]

    def _add(self, step: Snapshot) -> None:
        steps = self._info.steps
        differences = self._trees.differences(steps[-1].tree, step.tree)
        self._trees.keep_objects(each.old for each in differences)
        is_retry = bool(step.request) and step.request == steps[-1].request
        if is_retry:
            steps.pop()
        if (step.tree, step.refs) != (steps[-1].tree, steps[-1].refs):
            steps.append(step)
        if step.by:
            self._info.undone.clear()
        self._note(HistoryKind.TURN if step.by else HistoryKind.EDITS, step, differences)

    def _move(self, move: PendingMove) -> None:
        tree = self._info.steps[-1].tree
        check_contents(self._trees.borrowing, tree, self._target(move).tree)
        self._info.moving = move
        self._info.save(self._paths.info)
        self._finish(move, tree)

    def _finish(self, move: PendingMove, tree: str) -> None:
        info, target = self._info, self._target(move)
        last = info.steps[-1]
        differences = self._trees.differences(last.tree, target.tree)
        self._trees.keep_objects(each.old for each in differences)
        folders.make_writable(self._paths.work, (each.name for each in differences))
        self._trees.check_out(tree, target.tree)
        if move.kind in (HistoryKind.UNDO, HistoryKind.REDO, HistoryKind.UPDATE):
            self._git_states.restore(target.git_state)
        aside = self._paths.set_aside / move.set_aside
        if move.kind is HistoryKind.UNDO:
            if any(folders.last_of(each.name) == b".gitignore" for each in differences):
                # Or all of a `node_modules` that this step made and ignored would be a change.
                aside.mkdir(parents=True, exist_ok=True)
                folders.move(self._paths.work, aside, self._trees.untracked())
            info.undone.append(UndoneStep(target, info.steps.pop(), move.set_aside))
        elif move.base:
            info.steps, info.undone, info.base_commit = [move.base, target], [], move.base_commit
        else:
            if move.kind is HistoryKind.REDO:
                folders.move(aside, self._paths.work, [name for name, _ in folders.walk(aside)])
                info.undone.pop()
            info.steps.append(target)
        info.moving = None
        self._note(move.kind, move.step, differences)
        info.save(self._paths.info)
        self._trees.keep_index()

    def _recover(self, move: PendingMove, tree: str) -> str:
        """Finish a move that was cut short. If files were edited since, they stay as they are."""
        old, new = self._info.steps[-1].tree, self._target(move).tree
        planned = {each.name: each.new for each in self._trees.differences(old, new)}
        done = self._trees.differences(old, tree)
        if all(x.name in planned and self._is_start_of(x.new, planned[x.name]) for x in done):
            try:
                self._finish(move, tree)
                return new
            except (GitFailed, PermissionError):  # Or no snapshot could ever be taken again.
                tree = self._trees.capture()
        self._info.moving = None
        return tree

    def _is_start_of(self, found: bytes, planned: bytes) -> bool:
        """Git removes a file before it writes the new one, and may be stopped part of the way."""
        if found in (planned, b"") or not planned:
            return found in (planned, b"")
        reading = self._trees.borrowing
        start = reading.run("cat-file", "blob", found)
        return reading.first_bytes(len(start), "cat-file", "blob", planned.decode()).startswith(
            start
        )

    def _finishes(self, kind: HistoryKind) -> PendingMove | None:
        """Take a snapshot. Trying a move again only finishes it, and makes no second one."""
        move, version = self._info.moving, self._info.version
        self.snapshot()
        is_finished = any(x.kind is kind and x.version > version for x in self._info.history)
        return move if is_finished else None

    def _target(self, move: PendingMove) -> Snapshot:
        return self._info.steps[-2] if move.kind is HistoryKind.UNDO else move.step

    def _note(self, kind: HistoryKind, step: Snapshot, differences: list[TreeDifference]) -> None:
        info = self._info
        info.version, info.is_merged = version_after(info.version), False
        paths = tuple(git.shown(each.name) for each in differences[:_LISTED_PATHS])
        entry = HistoryEntry(info.version, kind, step.label, step.by, paths, step.request)
        info.history = [*info.history, entry][-_MAX_HISTORY:]

    def _note_unreadable(self) -> None:
        notes = [note for note in self._info.notes if not note.startswith(_UNREADABLE)]
        if names := self._trees.unreadable:
            first = one_line(git.shown(names[0]))
            count = counted(len(names), "unreadable file")
            notes.append(f"{_UNREADABLE}{count}, such as {first}. Change the mode with chmod.")
        self._info.notes = tuple(notes)


def _joined(old: tuple[MergeConflict, ...], new: list[MergeConflict]) -> tuple[MergeConflict, ...]:
    return tuple({each.name: each for each in (*old, *new)}.values())
