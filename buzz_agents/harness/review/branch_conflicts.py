"""Keep each open task's record saying whether it conflicts with its branch."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.landing import branch_status
from buzz_core.errors import BuzzError

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2
"""A check reads a few files' dates. Git runs only if those have changed, or the task has."""


class BranchConflicts:
    def __init__(self, reporter: TaskReporter) -> None:
        self._reporter = reporter
        self._watched: dict[AgentTask, list[Path]] = {}
        self._seen: dict[AgentTask, object] = {}
        self._has_tasks = asyncio.Event()

    def watch(self, task: AgentTask) -> None:
        if _can_land(task) and task not in self._watched:
            with suppress(BuzzError):  # Landing says what is wrong.
                self._watched[task] = branch_status.files_of_branch(task.checkout)
                self._has_tasks.set()

    async def run(self) -> None:
        while await self._has_tasks.wait():
            await asyncio.sleep(_CHECK_SECONDS)
            for task, files in list(self._watched.items()):
                if not _can_land(task):
                    del self._watched[task]
                    self._seen.pop(task, None)
                elif not task.is_locked:
                    versions = (task.record.changes.version, *map(_file_version, files))
                    await self._check(task, versions)
            if not self._watched:
                self._has_tasks.clear()

    async def _check(self, task: AgentTask, versions: object) -> None:
        if self._seen.get(task) == versions:
            return
        self._seen[task] = versions
        try:
            conflict = await task.call(partial(branch_status.conflict_of, task.checkout))
        except BuzzError as error:  # As when another agent has landed it.
            log.info("%s", error)
            return
        if conflict != task.record.branch_conflict and _can_land(task):
            self._reporter.update(task, branch_conflict=conflict)


def _can_land(task: AgentTask) -> bool:
    return bool(task.record.changes.file_count) and not (task.record.is_closed or task.stored.job)


def _file_version(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_ino, status.st_mtime_ns
    return None
