"""What is known of a checkout: its `task.json`. Paths are bytes, since not all are UTF-8."""

import time
from enum import StrEnum

import msgspec

from buzz_agents.checkouts import git
from buzz_core.local.stores import Document
from buzz_core.protocol.tasks.receipts import Contribution


class HistoryKind(StrEnum):
    TURN = "turn"
    EDITS = "edits"
    UNDO = "undo"
    REDO = "redo"
    MERGE = "merge"
    UPDATE = "update"


class HistoryEntry(msgspec.Struct, frozen=True):
    version: int
    kind: HistoryKind
    label: str
    by: str
    """The agent whose turn it was, or whose turn was undone or redone."""
    paths: tuple[str, ...]
    """The first few."""
    request: str = ""


class MergeConflict(msgspec.Struct, frozen=True, omit_defaults=True):
    name: bytes
    has_markers: bool = False
    other_side: bytes = b""
    """The file that holds the other version, if markers cannot."""
    by: tuple[str, ...] = ()
    """The agents whose changes meet in it."""

    @property
    def is_unmarked(self) -> bool:
        """One side deleted or moved the file, so nothing in the task's files shows it."""
        return not (self.has_markers or self.other_side)


class Snapshot(msgspec.Struct, frozen=True, omit_defaults=True):
    """A snapshot, and what led to it."""

    tree: str
    git_state: str
    """The agent's own git folder, as `git_states` has saved it."""
    refs: str
    """A digest of its HEAD, branches, tags and stash."""
    label: str = ""
    by: str = ""
    request: str = ""
    conflicts: tuple[MergeConflict, ...] = ()
    merged: dict[str, str] = {}
    """For each job, the tree that has been merged."""


class UndoneStep(msgspec.Struct, frozen=True):
    before: Snapshot
    step: Snapshot
    set_aside: str
    """The name of the folder for the files that only this step ignored."""


class PendingMove(msgspec.Struct, frozen=True):
    """Noted before files are rewritten, so that it can be finished after a crash."""

    kind: HistoryKind
    step: Snapshot
    """The one that is undone, redone or added."""
    set_aside: str = ""
    base: Snapshot | None = None
    """For an update, what the task's changes then count from."""
    base_commit: str = ""


class SharedFolder(msgspec.Struct, frozen=True):
    """An ignored folder of the owner's."""

    path: bytes
    holds_dependencies: bool


class CheckoutInfo(Document, kw_only=True):
    task_id: str
    root: bytes
    folder: bytes
    branch: str
    """The one that it began on."""
    project_id: str
    created_at: int
    version: int
    """Milliseconds since 1970. It grows with each change."""
    began_at: int = 0
    """Its first version."""
    base_commit: str = ""
    """What the owner's folder was at. Empty if the repository had no commit."""
    base_branch: str = ""
    contributions: dict[str, Contribution] = msgspec.field(default_factory=dict)
    """For the receipt, by agent."""
    channel: str = ""
    thread_root: str = ""
    job: str = ""
    """The id of the job that has it to itself."""
    parent: str = ""
    """For a job, the id of the checkout that it began from."""
    setup_command: str = ""
    is_set_up: bool = False
    is_kept_apart: bool = False
    """For a job, whether its work is never to be merged."""
    is_merged: bool = False
    """For a job, whether it has been merged, and has not changed since."""
    unmarked_conflicts: dict[str, tuple[MergeConflict, ...]] = msgspec.field(default_factory=dict)
    """By job. A turn settles them even if it does nothing, so the asker is told of each."""
    shared_with: tuple[str, ...] = ()
    """Who may read it besides its askers, for each agent that works in it."""
    notes: tuple[str, ...] = ()
    """Sentences on what was left out."""

    object_format: str
    borrowed: tuple[bytes, ...]
    """The object folders of the owner's repository."""
    nested_objects: tuple[bytes, ...] = ()
    """Those of its submodules."""
    shared: tuple[SharedFolder, ...] = ()
    copied: tuple[bytes, ...] = ()
    """The ignored files and folders that were copied."""
    left_out: tuple[bytes, ...] = ()
    excluded: tuple[bytes, ...] = ()
    """What no snapshot has, whatever the ignore rules come to say."""
    from_layers: tuple[bytes, ...] = ()
    """What snapshots have all the same. See `layer_files`."""
    ignored_digest: str = ""
    """Of the files that are in no snapshot, as they were at the base."""
    steps: list[Snapshot] = msgspec.field(default_factory=list)
    """The first is the base, and the last is the latest snapshot."""
    undone: list[UndoneStep] = msgspec.field(default_factory=list)
    moving: PendingMove | None = None
    history: list[HistoryEntry] = msgspec.field(default_factory=list)

    @property
    def conflicts(self) -> tuple[str, ...]:
        return tuple(git.shown(each.name) for each in self.steps[-1].conflicts)


def version_after(last: int) -> int:
    """By the clock, so that it can be compared with another agent's."""
    return max(time.time_ns() // 10**6, last + 1)
