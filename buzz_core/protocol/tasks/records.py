"""What an agent says of a task. It replaces the event with each change."""

from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from itertools import accumulate
from typing import Annotated, Self, TypeVar

import msgspec
from msgspec.structs import astuple, replace

from buzz_core.nostr import Event, Filter, Keys, Template
from buzz_core.nostr.event import HexId
from buzz_core.protocol import tags
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.tasks import encryption
from buzz_core.protocol.tasks.checks import CheckRun
from buzz_core.protocol.tasks.diffs import StoredDiff
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.protocol.tasks.numbers import Count, Port, Seconds, is_in_range
from buzz_core.protocol.tasks.receipts import ObjectId
from buzz_core.text import one_line, printable

T = TypeVar("T")
N = TypeVar("N", int, float)

LABEL = "buzz-tui:task"
MAX_LISTED_FILES = 200
MAX_LINE_MARKS = 3000
"""In all of a record's files together."""
LINE_MARK_LENGTH = 6

_MAX_PORTS = 100
_MAX_PATH_CHARACTERS = 1000
_CONFLICT_BYTES = 4200
"""Enough for the longest path."""
_OPEN, _CLOSED = f"{LABEL}:open", f"{LABEL}:closed"

CheckoutId = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\Z")]


class TaskState(StrEnum):
    """In the order in which they need their owner."""

    NEEDS_YOU = "needs you"
    FAILED = "failed"
    READY = "ready for review"
    WORKING = "working"
    QUEUED = "queued"
    LANDED = "landed"
    DISCARDED = "discarded"

    @property
    def is_open(self) -> bool:
        return self not in (TaskState.LANDED, TaskState.DISCARDED)


class FileStatus(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"
    RENAMED = "renamed"


class ChangedFile(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    """From the repository's root."""
    status: FileStatus = FileStatus.MODIFIED
    added: Count = 0
    removed: Count = 0
    old_path: str = ""
    is_binary: bool = False
    line_marks: str = ""
    """Joined hashes, each of a line of the original that is changed, or has lines put after it.

    Two tasks with a mark in common change the same line. With none, the whole file counts.
    """


class TaskChanges(msgspec.Struct, frozen=True, omit_defaults=True):
    """What differs from the folder as it was when the task began."""

    version: Count = 0
    """Grows with each change. Of several agents' records, the highest is the truth."""
    file_count: Count = 0
    added: Count = 0
    removed: Count = 0
    files: tuple[ChangedFile, ...] = ()
    """At most `MAX_LISTED_FILES`."""
    diff: StoredDiff | None = None
    """`None` if nothing differs, or the diff is over `diffs.MAX_BYTES`."""
    undo: str = ""
    """What undo would take back, such as a request's first words. Empty if there is nothing."""
    redo: str = ""
    conflicts: tuple[str, ...] = ()
    """The files in which merging its jobs, or the project's branch, has left a conflict."""
    tree: ObjectId = ""
    """Git's id of all the task's files. A verdict or a check holds for one."""
    began_at: Count = 0
    """When its checkout was made. A thread has a new one after each landing."""
    originals: StoredDiff | None = None
    """As JSON, the changed files as they were, by their ids. The largest may be left out."""


class BranchConflict(msgspec.Struct, frozen=True):
    """The branch that a task began on has since changed the same lines."""

    task_tree: ObjectId
    branch: str
    paths: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    is_checked_out: bool
    """Only then does merging the project's folder into the task bring those changes."""


class TaskRecord(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: HexId
    """Its thread's root. For a job it is the job, and in a direct message its first request."""
    checkout: CheckoutId
    """The same in the record of each agent that works in it."""
    agent: HexId
    owner: HexId
    channel: str
    thread_root: HexId | None
    """`None` if its answers are not in a thread, as in a direct message."""
    created_at: Seconds
    updated_at: Seconds = 0
    state: TaskState | None = None
    """`None` while it is idle and has changed nothing. It is then only a conversation."""
    title: str = ""
    reason: str = ""
    """Why it is queued, has failed or needs its owner."""
    doing: str = ""
    """The tool call that is running, or the last one."""
    working_since: Seconds = 0
    request: HexId | None = None
    """The latest."""
    askers: tuple[HexId, ...] = ()
    shared_with: tuple[HexId, ...] = ()
    project: str = ""
    """The repository's first commit, so that it is the same in each clone."""
    project_name: str = ""
    branch: str = ""
    changes: TaskChanges = TaskChanges()
    spend: Spend = Spend()
    model: str = ""
    context_used: Count = 0
    context_size: Count = 0
    ports: tuple[Port, ...] = ()
    """Those that something listens on, in its sandbox."""
    forwarded: dict[Port, Port] = {}
    """For some of these, the loopback port of the agent's machine that leads there."""
    comparison: str = ""
    """The same in the tasks that were asked the same thing."""
    checks: CheckRun | None = None
    landing: Landing | None = None
    branch_conflict: BranchConflict | None = None

    @property
    def review_subject(self) -> str:
        return f"{self.checkout}:{self.changes.began_at}"

    @property
    def pull_request(self) -> Landing | None:
        is_open = self.landing and self.landing.remote and not self.is_closed
        return self.landing if is_open else None

    @property
    def is_job(self) -> bool:
        return self.thread_root not in (None, self.id)

    @property
    def is_closed(self) -> bool:
        return self.state is not None and not self.state.is_open

    @classmethod
    def decrypt(cls, event: Event, reader: Keys) -> Self | None:
        """The caller checks that `owner` does own the agent."""
        record = encryption.decrypt(event, reader, cls)
        if record is None or (record.agent, record.slot) != (event.pubkey, event.value("d")):
            return None
        return record if all(map(is_in_range, astuple(record.spend))) else None

    def encrypt(self, agent: Keys, readers: Iterable[str]) -> Template:
        """It always fits a frame: long texts are cut, and then marks and files are left out."""
        labels = [LABEL, _label_of(self.thread_root or self.channel)]
        labels += [_OPEN if self.state.is_open else _CLOSED] if self.state else []
        fields = (("d", self.slot), *(("t", label) for label in labels))
        return encryption.encrypt(_fitted(_tidied(self)), agent, [self.owner, *readers], *fields)

    @property
    def slot(self) -> str:
        return slot_of(self.checkout)


def is_record(event: Event) -> bool:
    return event.value("t") == LABEL


def readable_by(reader: str, *, is_open: bool | None = None) -> Filter:
    """With `None`, those of mere conversations too."""
    label = {None: LABEL, True: _OPEN, False: _CLOSED}[is_open]
    return Filter(kinds=[Kind.APP_DATA], tags={tags.PERSON: [reader], "t": [label]})


def is_open(event: Event) -> bool:
    """This is known without its key."""
    return _OPEN in event.values("t")


def slot_of(checkout: str) -> str:
    return f"{LABEL}:{checkout}"


def checkout_of(event: Event) -> str:
    return (event.value("d") or "").removeprefix(slot_of(""))


def by_agents_in(agents: Collection[str], place: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=list(agents), tags={"t": [_label_of(place)]})


def open_of(agent: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"t": [_OPEN]})


def in_places(reader: str, places: Collection[str]) -> Filter:
    """A place is a thread's root, or a channel for what is in no thread."""
    wanted = {tags.PERSON: [reader], "t": [*map(_label_of, places)]}
    return Filter(kinds=[Kind.APP_DATA], tags=wanted)


def of_checkouts(checkouts: Collection[str]) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], tags={"d": [*map(slot_of, checkouts)]})


def _tidied(record: TaskRecord) -> TaskRecord:
    """A reader drops a record with one bad value, and a runtime or a file's name may give one."""
    changes, (turns, tokens, cost) = record.changes, astuple(record.spend)
    files = (
        replace(x, path=_path(x.path), old_path=_path(x.old_path))
        for x in changes.files[:MAX_LISTED_FILES]
    )
    if conflict := record.branch_conflict:
        conflict = replace(conflict, branch=one_line(conflict.branch), paths=_paths(conflict.paths))
    return replace(
        record,
        title=one_line(record.title),
        reason=one_line(record.reason, 1000),
        doing=one_line(record.doing, 300),
        project_name=one_line(record.project_name),
        branch=one_line(record.branch),
        model=one_line(record.model),
        comparison=one_line(record.comparison, 40),
        askers=record.askers[: encryption.MAX_READERS],
        shared_with=record.shared_with[: encryption.MAX_READERS],
        spend=Spend(_or_zero(turns), _or_zero(tokens), _or_zero(cost)),
        context_used=_or_zero(record.context_used),
        context_size=_or_zero(record.context_size),
        ports=record.ports[:_MAX_PORTS],
        forwarded=dict(list(record.forwarded.items())[:_MAX_PORTS]),
        branch_conflict=conflict,
        changes=replace(
            changes,
            files=tuple(files),
            undo=one_line(changes.undo),
            redo=one_line(changes.redo),
            conflicts=_paths(changes.conflicts),
        ),
    )


def _fitted(record: TaskRecord) -> TaskRecord:
    """Marks may keep a third of the room. The file with most loses all, and so counts whole."""
    if _size(record) <= encryption.MAX_BYTES:
        return record
    files = list(record.changes.files)
    room = encryption.MAX_BYTES - _size(replace(record, changes=replace(record.changes, files=())))
    room -= len('"changes":{"files":[]},')
    marks = sum(len(each.line_marks) for each in files)
    allowed = max(room // 3, room - (_size(files) - marks))
    for number, file in sorted(enumerate(files), key=lambda x: -len(x[1].line_marks)):
        if marks > allowed:
            marks -= len(file.line_marks)
            files[number] = replace(file, line_marks="")
    return replace(record, changes=replace(record.changes, files=_first_within(files, room)))


def _first_within(items: Sequence[T], max_bytes: int) -> tuple[T, ...]:
    totals = accumulate(_size(each) + 1 for each in items)
    return tuple(each for each, total in zip(items, totals, strict=True) if total <= max_bytes)


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _or_zero(number: N) -> N:
    return number if is_in_range(number) else 0


def _path(path: str) -> str:
    return printable(path)[:_MAX_PATH_CHARACTERS]


def _paths(paths: Sequence[str]) -> tuple[str, ...]:
    return _first_within([*map(_path, paths[:MAX_LISTED_FILES])], _CONFLICT_BYTES)


def _label_of(place: str) -> str:
    return f"{LABEL}:{place[:16]}"
