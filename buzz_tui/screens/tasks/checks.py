"""The results of a task's checks, with their logs."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.state import notifications
from buzz_core.client.state.tasks import Task
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol.tasks.checks import CheckResult, CheckRun, CheckState
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.text import printable
from buzz_tui import clock
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.settings import hint
from buzz_tui.theme import palette
from buzz_tui.updates import Notifier
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text import review_words, task_words
from buzz_tui.widgets.text.markdown import rule, wrapped

_NOT_RUN = """\
No check has run on this task's files as they are now.

A project names its checks in .buzz.toml, at its root. They then run after each turn, in a sandbox.

  [checks]
  tests = "pytest -q"
  lint = "ruff check ."
"""


class ChecksScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave"),
        Binding("r", "run"),
        Binding("c", "copy"),
        Binding("F", "fix", id="fix"),
    ]

    def __init__(self, workspace: Workspace, task: Task, fix: Callable[[], object]) -> None:
        super().__init__()
        self._workspace, self._shown_task, self._fix = workspace, task, fix
        self._run: CheckRun | None = None
        self._logs: dict[str, str] = {}
        self._header, self._reader, self._keys = TitleBar(), Reader(), KeyBar()
        self._results = Static(classes="status")

    def compose(self) -> ComposeResult:
        yield from (self._header, self._results, self._reader, self._keys)

    def on_mount(self) -> None:
        self.listen_to(self._workspace.state, self._on_notification)
        self._load()

    def on_resize(self) -> None:
        self._draw()

    def action_run(self) -> None:
        async def run() -> None:
            await self._workspace.tasks.control(self._shown_task, TaskControl.CHECK)

        Notifier(self).run(run())

    def action_fix(self) -> None:
        if self._run and self._run.failed:
            self.leave_for(self._fix)

    async def action_copy(self) -> None:
        await self.copy(printable("\n".join(self._logs.values())))

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.TaskChanged):
            self._shown_task = (
                self._workspace.state.tasks.get(*self._shown_task.key) or self._shown_task
            )
            if self._shown_task.checks != self._run:
                self._load()

    @work(exclusive=True)
    async def _load(self) -> None:
        task = self._shown_task
        self._run, self._logs = task.checks, {}
        self._draw()
        try:
            record = next(
                each for each in task.records if each.checks == self._run or not self._run
            )
            self._logs = await self._workspace.tasks.api.logs(record) if self._run else {}
        except BuzzError as error:
            Notifier(self).show(f"The logs did not load. {error}", "error")
        self._draw()

    def _top_for_failure(self, run: CheckRun) -> int:
        """A log says last what went wrong."""
        width = max(self._reader.scrollable_content_region.width, 1)
        return len(self._log_lines(run, run.failed[0], width)) - self._reader.size.height

    def _draw(self) -> None:
        task, run, state = self._shown_task, self._run, self._workspace.state
        what = "what would land" if run and run.is_of_a_landing else "tree"
        self._header.show(
            "Checks", task_words.title_of(state, task), f"{what} {run.tree[:10]}" if run else ""
        )
        results = [_heading(each) for each in run.results] if run else []
        lines = task_words.flowed(results, self.size.width - 4)
        self._results.update(Content.from_rich_text(Text("\n").join(lines)))
        self._results.display = bool(results)
        self._reader.show(self._lines)
        if run and run.failed:
            self._reader.place(partial(self._top_for_failure, run))
        is_mine = task.is_open and task.owner == state.me
        agent = state.people[task.current.agent].name
        hints = [hint("fix", f"hand to {agent}")] if is_mine and run and run.failed else []
        hints += [("r", "run again" if run else "run")] if is_mine else []
        self._keys.show(*hints, ("↑↓", "scroll"), ("c", "copy"), ("esc", "back"))

    def _lines(self, width: int) -> list[Text]:
        """The logs of failures come first."""
        if (run := self._run) is None:
            return wrapped(Text(_NOT_RUN, palette().quiet), width)
        names = sorted((x.name for x in run.results), key=lambda name: name not in run.failed)
        logs = [self._log_lines(run, name, width) for name in names if name in self._logs]
        return [line for log in logs for line in (*log, Text())][:-1]

    def _log_lines(self, run: CheckRun, name: str, width: int) -> list[Text]:
        log = printable(Text.from_ansi(self._logs.get(name, "")).plain).rstrip()
        label = [rule(task_words.quoted(name, 60), width)] if len(run.results) > 1 else []
        return [*label, *wrapped(Text(log), width)]


def _heading(result: CheckResult) -> Text:
    is_running = result.state is CheckState.RUNNING
    took = "" if is_running else f" {clock.duration_label(result.milliseconds // 1000)}"
    return Text.assemble(review_words.signed(result.state, result.name), (took, palette().quiet))
