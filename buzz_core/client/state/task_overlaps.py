"""Which open tasks change the same lines. It is kept up to date, so that asking costs nothing."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from buzz_core.batches import batched
from buzz_core.protocol.tasks.records import LINE_MARK_LENGTH, TaskRecord

TaskKey = tuple[str, str]
"""Its owner and checkout, so that nobody can write into another's."""


@dataclass(frozen=True)
class ChangedLines:
    """All of a task that decides what it overlaps."""

    project: str
    id: str
    job_of: str | None
    comparison: str
    marks: Mapping[str, frozenset[str]]
    """By the file's original path. With none, the whole file counts."""

    @classmethod
    def of(cls, record: TaskRecord, comparison: str) -> "ChangedLines":
        marks = {x.old_path or x.path: _split(x.line_marks) for x in record.changes.files}
        job_of = record.thread_root if record.is_job else None
        return cls(record.project, record.id, job_of, comparison, marks)

    def is_meant_to_overlap(self, other: "ChangedLines") -> bool:
        is_compared = bool(self.comparison) and self.comparison == other.comparison
        return is_compared or self.job_of == other.id or other.job_of == self.id


class OverlapIndex:
    def __init__(self) -> None:
        self._lines: dict[TaskKey, ChangedLines] = {}
        self._by_file: defaultdict[tuple[str, str], set[TaskKey]] = defaultdict(set)
        self._found: defaultdict[TaskKey, dict[TaskKey, tuple[str, ...]]] = defaultdict(dict)

    def of(self, key: TaskKey) -> Mapping[TaskKey, tuple[str, ...]]:
        """Return the paths that it has in common with each other task."""
        return self._found.get(key, {})

    def update(self, key: TaskKey, lines: ChangedLines | None) -> set[TaskKey]:
        """Give `None` for one that is not open. Return the others whose overlaps have changed."""
        if lines == self._lines.get(key):
            return set()
        before = self._remove(key)
        after = self._add(key, lines) if lines and lines.project else {}
        return {other for other, _ in before.items() ^ after.items()}

    def _remove(self, key: TaskKey) -> dict[TaskKey, tuple[str, ...]]:
        if lines := self._lines.pop(key, None):
            for path in lines.marks:
                self._by_file[lines.project, path].discard(key)
                if not self._by_file[lines.project, path]:
                    del self._by_file[lines.project, path]
        found = self._found.pop(key, {})
        for other in found:
            del self._found[other][key]
        return found

    def _add(self, key: TaskKey, lines: ChangedLines) -> dict[TaskKey, tuple[str, ...]]:
        paths: defaultdict[TaskKey, list[str]] = defaultdict(list)
        for path, marks in sorted(lines.marks.items()):
            for other in self._by_file[lines.project, path]:
                theirs = self._lines[other].marks[path]
                if not (marks and theirs and marks.isdisjoint(theirs)):
                    paths[other].append(path)
            self._by_file[lines.project, path].add(key)
        self._lines[key] = lines
        for other, shared in paths.items():
            if not (other[0] == key[0] and lines.is_meant_to_overlap(self._lines[other])):
                self._found[key][other] = self._found[other][key] = tuple(shared)
        return self._found[key]


def _split(marks: str) -> frozenset[str]:
    return frozenset(batched(marks, LINE_MARK_LENGTH))
