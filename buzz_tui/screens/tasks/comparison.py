"""Two tasks that were asked the same thing, with their diffs: side by side where there is room."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.review import ChangedFile, files_in
from buzz_core.client.state import notifications
from buzz_core.client.state.tasks import Task
from buzz_core.client.workspace import Workspace
from buzz_core.diff_rows import rows_of
from buzz_core.errors import BuzzError
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui import clock, settings
from buzz_tui.screens.code.labels import file_line
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.theme import palette
from buzz_tui.updates import ThrottledCall
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.room.job_tree import spend_label
from buzz_tui.widgets.text import task_words
from buzz_tui.widgets.text.hunks import DiffLines, ParsedDiff
from buzz_tui.widgets.text.lazy_lines import LazyLines
from buzz_tui.widgets.text.markdown import wrapped
from buzz_tui.widgets.text.task_words import LinePart, quoted

_REFRESH_SECONDS = 0.25
_MAX_FILES, _MAX_FILE_BYTES = 50, 50_000


class ComparisonScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave"),
        Binding("tab,shift+tab", "choose(None)", priority=True),
        Binding("left,h", "choose(0)", priority=True),
        Binding("right,l", "choose(1)", priority=True),
        Binding("K", "keep"),
    ]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-roomy")]  # noqa: RUF012
    AUTO_FOCUS = None

    def __init__(
        self,
        workspace: Workspace,
        tasks: Sequence[Task],
        chosen: int,
        keep: Callable[[Task, Task], None],
        show_diff: Callable[[Task], None],
    ) -> None:
        """`keep` takes the task to keep, and then the one to discard."""
        super().__init__()
        self._workspace, self._state = workspace, workspace.state
        self._tasks, self._chosen = list(tasks), chosen
        self._keep, self._show_diff = keep, show_diff
        self._summaries = [Static(classes="summary") for _ in tasks]
        self._readers = [Reader() for _ in tasks]
        self._versions = [-1, -1]
        self._keys = KeyBar()
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def compose(self) -> ComposeResult:
        yield TitleBar("Compare", quoted(self._tasks[0].title))
        yield Horizontal(*self._summaries, classes="summaries")
        yield from (Horizontal(*self._readers), self._keys)

    def on_mount(self) -> None:
        self.listen_to(self._state, self._on_notification)
        self.action_choose(self._chosen)
        self._load_activity()

    def on_resize(self) -> None:
        self._redraws.request()

    def on_key(self, event: events.Key) -> None:
        if event.character == settings.key_of("diff") and self.is_active:
            self._show_diff(self._tasks[self._chosen])

    def on_click(self, click: events.Click) -> None:
        if isinstance(click.widget, Static) and click.widget in self._summaries:
            self.action_choose(self._summaries.index(click.widget))

    @on(events.DescendantFocus)
    def _follow_focus(self) -> None:
        if isinstance(self.focused, Reader) and self.focused is not self._readers[self._chosen]:
            self.action_choose(self._readers.index(self.focused))

    def action_choose(self, side: int | None) -> None:
        self._chosen = 1 - self._chosen if side is None else side
        for number, reader in enumerate(self._readers):
            reader.set_class(number != self._chosen, "-other")
        self.set_focus(self._readers[self._chosen])
        self._redraw()

    def action_keep(self) -> None:
        if self._can_keep and self.is_active:
            self._keep(self._tasks[self._chosen], self._tasks[1 - self._chosen])

    @property
    def _can_keep(self) -> bool:
        return all(task.is_open and task.owner == self._state.me for task in self._tasks)

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.TaskChanged | notifications.PresenceChanged):
            self._redraws.request()

    def _redraw(self) -> None:
        self._tasks = [self._state.tasks.get(*task.key) or task for task in self._tasks]
        for side, task in enumerate(self._tasks):
            self._summaries[side].update(Content.from_rich_text(self._summary(side, task)))
            if task.changes.version != self._versions[side]:
                self._versions[side] = task.changes.version
                self.run_worker(self._read(side), group=f"diff-{side}", exclusive=True)
        keep = [("K", "keep this one")] if self._can_keep else []
        self._keys.show(
            *keep, ("←→", "choose"), settings.hint("diff", "whole diff"), ("esc", "back")
        )

    def _summary(self, side: int, task: Task) -> Text:
        state, colors = self._state, palette()
        width = (self.size.width or self.app.size.width) // 2 - 3
        is_chosen = side == self._chosen
        name = Text(state.people[task.first.agent].name, colors.accent if is_chosen else "")
        name.stylize(Style(bold=True))
        model = LinePart(Text(quoted(task.first.model, 40), colors.quiet), 0)
        is_settled = task.state in (TaskState.READY, TaskState.LANDED)
        size = LinePart(Text() if is_settled else task_words.size_of(task.changes), 0)
        cost = " · ".join(filter(None, (spend_label(task.spend), self._time_of(task))))
        glyph, color = task_words.sign_of(state, task)
        lines = [
            task_words.fitted(name, [model], width),
            Text.assemble(
                (f"{glyph} ", color), task_words.status_line(state, task, width - 2, size)
            ),
            Text(cost, colors.quiet),
        ]
        mark = ("▌" if is_chosen else " ", colors.accent)
        return Text("\n").join(Text.assemble(mark, line) for line in lines)

    def _time_of(self, task: Task) -> str:
        """Return how long its turns took, which leaves out any wait in the queue."""
        turns: dict[str, list[int]] = {}
        for page in self._state.tasks.pages_in(task.channel, task.latest.thread_root):
            if page.checkout == task.checkout:
                moments = turns.setdefault(page.turn, [])
                moments += (
                    x for step in page.steps for x in (step.at, step.at + step.milliseconds)
                )
        total = sum(max(moments) - min(moments) for moments in turns.values())
        return f"took {clock.duration_label(total // 1000)}" if turns else ""

    @work
    async def _load_activity(self) -> None:
        try:
            for task in self._tasks:
                await self._workspace.tasks.load(task.channel, task.latest.thread_root)
        except BuzzError as error:
            self.notify(str(error), severity="error", markup=False)
        self._redraw()

    async def _read(self, side: int) -> None:
        colors, reader = palette(), self._readers[side]
        try:
            diff = await self._workspace.tasks.api.diff(self._tasks[side].latest)
        except BuzzError as error:
            reader.show(partial(wrapped, Text(str(error), colors.bad)))
            return
        files = await asyncio.to_thread(files_in, diff.decode(errors="replace"))
        parsed, is_partial = [], len(files) > _MAX_FILES
        for file in files[:_MAX_FILES]:
            text, is_cut = await file.diff(_MAX_FILE_BYTES)
            parsed.append((file, await asyncio.to_thread(ParsedDiff, file.path, rows_of(text))))
            is_partial |= is_cut
        note = (
            f"This is a part of it. {settings.key_of('diff')} shows it all." if is_partial else ""
        )
        top = Text(note, colors.warning) if files else Text("It has no changes.", colors.quiet)
        reader.show(partial(_AllFiles, top, parsed))


class _AllFiles(LazyLines):
    """One file's diff after another. Only the lines that are asked for are drawn."""

    def __init__(
        self, top: Text, files: Sequence[tuple[ChangedFile, ParsedDiff]], width: int
    ) -> None:
        self._parts: list[Sequence[Text]] = [[*wrapped(top, width), Text()] if top else []]
        for file, hunks in files:
            heading = file_line(file, width - 1)
            heading.stylize(Style(bold=True))
            self._parts += ([heading], DiffLines(hunks, [Text()], width - 1))
        self._starts = list(accumulate(map(len, self._parts), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def line_at(self, y: int) -> Text:
        part = bisect_right(self._starts, y) - 1
        return self._parts[part][y - self._starts[part]]
