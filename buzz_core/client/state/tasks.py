"""The tasks that I can read, and the activity of the threads that are loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from buzz_core.client.state.notifications import Notification, TaskActivityChanged, TaskChanged
from buzz_core.client.state.task_overlaps import ChangedLines, OverlapIndex, TaskKey
from buzz_core.client.state.task_pages import PageStore, Place, Version
from buzz_core.client.state.task_reviews import RemarkStore
from buzz_core.nostr import Event, Keys
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.tasks.activity import ActivityPage
from buzz_core.protocol.tasks.checks import CheckRun
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.protocol.tasks.records import BranchConflict, TaskChanges, TaskRecord, TaskState

Slot = tuple[str, str]
"""An event's author and `d` tag."""

MAX_UNTRUSTED = 500
_BY_NEED = list(TaskState)


@dataclass(frozen=True)
class Task:
    """One checkout. Each agent that has worked in it has a record."""

    records: tuple[TaskRecord, ...]
    """The one with the latest changes is first."""

    @classmethod
    def of(cls, records: Iterable[TaskRecord]) -> "Task":
        def recency(record: TaskRecord) -> tuple[int, int, bool, str]:
            return (record.changes.version, record.updated_at, record.is_closed, record.agent)

        return cls(tuple(sorted(records, key=recency, reverse=True)))

    @property
    def latest(self) -> TaskRecord:
        return self.records[0]

    @property
    def first(self) -> TaskRecord:
        """That of the agent that began it."""
        return min(self.records, key=lambda record: record.created_at)

    @property
    def current(self) -> TaskRecord:
        """That of the agent that is at work or waiting, or else the latest."""
        if self.latest.is_closed:  # An agent that crashed at work has not said that it stopped.
            return self.latest
        for state in (TaskState.NEEDS_YOU, TaskState.WORKING, TaskState.QUEUED):
            if record := next((x for x in self.records if x.state is state), None):
                return record
        return self.latest

    @property
    def id(self) -> str:
        return self.latest.id

    @property
    def checkout(self) -> str:
        return self.latest.checkout

    @property
    def owner(self) -> str:
        return self.latest.owner

    @property
    def key(self) -> TaskKey:
        return (self.owner, self.checkout)

    @property
    def channel(self) -> str:
        return self.latest.channel

    @property
    def place(self) -> Place:
        return (self.channel, self.latest.thread_root)

    @property
    def title(self) -> str:
        return self.first.title

    @property
    def state(self) -> TaskState | None:
        return self.current.state

    @property
    def is_open(self) -> bool:
        return self.state is not None and self.state.is_open

    @property
    def changes(self) -> TaskChanges:
        return self.latest.changes

    @property
    def checks(self) -> CheckRun | None:
        """Only a run on its files as they are now."""
        runs = (record.checks for record in self.records)
        return next((run for run in runs if run and run.task_tree == self.changes.tree), None)

    @property
    def branch_conflict(self) -> BranchConflict | None:
        """Only while it waits to land there, with its files as they are now."""
        if self.state is not TaskState.READY or self.pull_request or self.changes.conflicts:
            return None
        found = (record.branch_conflict for record in self.records)
        return next((x for x in found if x and x.task_tree == self.changes.tree), None)

    @property
    def landing(self) -> Landing | None:
        return self.pull_request or next(filter(None, (x.landing for x in self.records)), None)

    @property
    def pull_request(self) -> Landing | None:
        """Its landing that is still to be merged."""
        return next(filter(None, (record.pull_request for record in self.records)), None)

    @property
    def spend(self) -> Spend:
        return sum((record.spend for record in self.records), Spend())

    @property
    def updated_at(self) -> int:
        return max(record.updated_at for record in self.records)


@dataclass(frozen=True)
class Overlap:
    other: Task
    paths: tuple[str, ...]
    """A file that was renamed has its old path."""


class TaskList:
    def __init__(
        self,
        keys: Keys,
        trusts: Callable[[str, str, str], bool],
        notify: Callable[[Notification], object],
    ) -> None:
        """`trusts` is given an agent, and the owner and the channel that it names."""
        self._keys, self._trusts, self._notify = keys, trusts, notify
        self.pages = PageStore()
        self.remarks = RemarkStore(keys)
        self._tasks: dict[TaskKey, Task] = {}
        self._in_place: defaultdict[Place, set[TaskKey]] = defaultdict(set)
        self._overlaps = OverlapIndex()
        self._listed_overlaps: dict[TaskKey, list[Overlap]] = {}
        self._records: dict[Slot, TaskRecord] = {}
        self._versions: dict[Slot, Version] = {}
        """Those of the records, and of any that has been replaced by one that I cannot read."""
        self._untrusted: dict[Slot, tuple[Version, TaskRecord | ActivityPage]] = {}
        """An agent's profile or membership may arrive after what it writes."""

    def all(self) -> list[Task]:
        """Return those with a state: by what needs their owner first, and then the newest."""
        ranked = [
            (_BY_NEED.index(task.state), -task.first.created_at, key)
            for key, task in self._tasks.items()
            if task.state
        ]
        return [self._tasks[key] for *_, key in sorted(ranked)]

    def named(self, name: str) -> list[Task]:
        """By the start of their id, or all of their checkout's. With no state too."""
        return [x for x in self._tasks.values() if x.id.startswith(name) or x.checkout == name]

    def get(self, owner: str, checkout: str) -> Task | None:
        return self._tasks.get((owner, checkout))

    def in_place(self, channel: str, thread_root: str | None) -> list[Task]:
        """Return a thread's, or a channel's that are in no thread, with no state too."""
        here = (self._tasks[key] for key in self._in_place.get((channel, thread_root), ()))
        return sorted(here, key=lambda x: (x.latest.is_job, x.first.created_at, x.checkout))

    def overlaps(self, task: Task) -> list[Overlap]:
        """Return the other open tasks that change the same lines, oldest first."""
        if (listed := self._listed_overlaps.get(task.key)) is None:
            found = self._overlaps.of(task.key).items()
            listed = [Overlap(self._tasks[key], paths) for key, paths in found]
            listed.sort(key=lambda x: (x.other.first.created_at, x.other.key))
            self._listed_overlaps[task.key] = listed
        return listed

    def pages_in(self, channel: str, thread_root: str | None) -> list[ActivityPage]:
        """Oldest first."""
        pages = self.pages.pages_in((channel, thread_root))
        shown = (page for page in pages if page.steps and self.is_trusted(page))
        return sorted(shown, key=lambda page: (page.steps[0].at, page.number))

    def is_trusted(self, item: TaskRecord | ActivityPage) -> bool:
        return self._trusts(item.agent, item.owner, item.channel)

    def apply_record(self, event: Event) -> None:
        slot, version = (event.pubkey, event.value("d") or ""), Version.of(event)
        held = self._untrusted.get(slot)
        known = held[0] if held else self._versions.get(slot)
        if known and known <= version:
            return
        if record := TaskRecord.decrypt(event, self._keys):
            self._take(record, version)
        elif known:  # It is no longer shared with me.
            self._withdraw(slot)
            self._versions[slot] = version

    def apply_page(self, event: Event) -> None:
        if page := ActivityPage.decrypt(event, self._keys):
            self._take(page, Version.of(event))

    def apply_review(self, event: Event) -> None:
        if checkouts := self.remarks.add(event):
            for place in {x.place for x in self._tasks.values() if x.checkout in checkouts}:
                self._notify(TaskChanged(*place))

    def versions_of(self, tasks: Iterable[Task]) -> dict[Slot, Version]:
        slots = ((record.agent, record.slot) for task in tasks for record in task.records)
        return {slot: self._versions[slot] for slot in slots}

    def drop_missing(self, asked: Mapping[Slot, Version], found: Iterable[Event]) -> None:
        """Drop the records that the relay no longer has, unless they came after it was asked."""
        for slot in asked.keys() - {(event.pubkey, event.value("d")) for event in found}:
            if self._versions.get(slot) == asked[slot]:
                self._withdraw(slot)
                del self._versions[slot]

    def check_trust(self) -> None:
        """Call it when people or channels have changed."""
        for slot, record in list(self._records.items()):
            if not self.is_trusted(record):
                self._take(record, self._versions[slot])
        for version, item in list(self._untrusted.values()):
            if self.is_trusted(item):
                self._take(item, version)

    def clear(self) -> None:
        for slot in list(self._records):
            self._withdraw(slot)
        for place in self.pages:
            self.pages.drop(place)
            self._notify(TaskActivityChanged(*place))
        self.remarks = RemarkStore(self._keys)
        self._versions.clear()
        self._untrusted.clear()

    def _take(self, item: TaskRecord | ActivityPage, version: Version) -> None:
        slot = (item.agent, item.slot)
        if (held := self._untrusted.pop(slot, None)) and held[0] < version:
            version, item = held
        if not self.is_trusted(item):
            self._set_record(slot, None)
            self._versions.pop(slot, None)
            self._untrusted[slot] = (version, item)
            if len(self._untrusted) > MAX_UNTRUSTED:
                del self._untrusted[next(iter(self._untrusted))]
        elif isinstance(item, TaskRecord):
            self._versions[slot] = version
            self._set_record(slot, item)
        elif self.pages.add(item, version):
            self._notify(TaskActivityChanged(item.channel, item.thread_root))

    def _withdraw(self, slot: Slot) -> None:
        self._untrusted.pop(slot, None)
        self._set_record(slot, None)

    def _set_record(self, slot: Slot, record: TaskRecord | None) -> None:
        old = self._records.pop(slot, None)
        if record:
            self._records[slot] = record
        places: set[Place] = set()
        for key in {(each.owner, each.checkout) for each in (old, record) if each}:
            task = self._tasks.get(key)
            kept = [x for x in task.records if x.agent != slot[0]] if task else []
            kept += [record] if record and record.owner == key[0] else []
            places |= self._set_task(key, Task.of(kept) if kept else None)
        for place in places:
            self._notify(TaskChanged(*place))

    def _set_task(self, key: TaskKey, task: Task | None) -> set[Place]:
        """Return the places that it changes: its own, and those whose overlaps it alters."""
        if old := self._tasks.pop(key, None):
            self._in_place[old.place].discard(key)
        lines = None
        if task:
            self._tasks[key] = task
            self._in_place[task.place].add(key)
            lines = ChangedLines.of(task.latest, task.first.comparison) if task.is_open else None
        altered = self._overlaps.update(key, lines)
        for each in (key, *altered, *self._overlaps.of(key)):
            self._listed_overlaps.pop(each, None)
        return {x.place for x in (old, task, *map(self._tasks.get, altered)) if x}
