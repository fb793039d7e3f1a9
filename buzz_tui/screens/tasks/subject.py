"""A task, as the review screen reads it."""

import asyncio
import shlex
from collections.abc import Iterator, Sequence

from rich.text import Text

from buzz_core.client.api.review import ChangeSet, files_in, task_changes
from buzz_core.client.state import task_progress
from buzz_core.client.state.tasks import Task
from buzz_core.client.sync.task_review import TaskReview
from buzz_core.protocol.reviews import Remark
from buzz_core.review.discussion import Discussion
from buzz_tui.context import Context
from buzz_tui.screens.review.subject import ReviewSubject, WholeChange
from buzz_tui.storage.review_progress import SeenVersion
from buzz_tui.widgets.text import review_words, task_words

_ID_DIGITS = 8


class TaskSubject(ReviewSubject):
    def __init__(self, context: Context, task: Task) -> None:
        super().__init__(context)
        workspace = context.workspace
        self._review = TaskReview(workspace.client, workspace.tasks, task.key)
        self._last_known, self._diff = task, b""
        self.id, self.title = task.latest.review_subject, task_words.title_of(self.state, task)
        relay = [] if context.own else ["--relay", workspace.relay.websocket]
        words = ["buzz", "--as-me", *relay, "tasks", "diff", task.id[:_ID_DIGITS]]
        self.whole = WholeChange(f"{shlex.join(words)} | git apply", "the command that applies it")

    @property
    def task(self) -> Task:
        self._last_known = self.state.tasks.get(*self._last_known.key) or self._last_known
        return self._last_known

    @property
    def discussion(self) -> Discussion:
        return task_progress.discussion_of(self.state, self.task)

    @property
    def is_open(self) -> bool:
        return self.task.is_open

    @property
    def reader(self) -> str:
        task = self.task
        return self.state.people[
            task.current.agent if self._review.can_ask_agent else task.owner
        ].name

    def facts(self) -> Iterator[Text]:
        if not self.is_outdated:  # Or a newer version's result would head this diff.
            yield review_words.checks_of(self.task.checks)
        yield from super().facts()
        yield from review_words.landing_of(self.task)

    async def load(self) -> None:
        api = self._review.feed.api
        record, self._diff = await api.current_diff(self.task.latest)
        self.changes = await asyncio.to_thread(task_changes, api, record, self._diff)
        self.id = record.review_subject
        self.look = SeenVersion(record.changes.tree, self._diff.decode(errors="replace"))

    async def refresh(self) -> None:
        await self._review.feed.refresh(self.task)

    async def changes_at(self, look: SeenVersion) -> ChangeSet:
        files = await asyncio.to_thread(files_in, look.diff)
        return ChangeSet(files, original=self.changes.original)

    async def send(self, remarks: Sequence[Remark]) -> None:
        await self._review.say(remarks, self._diff)

    async def announce(self, remarks: Sequence[Remark]) -> str:
        return await self._review.announce(remarks)
