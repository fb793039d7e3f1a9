"""My tasks in every channel and of every agent, by what needs me first."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events, on, work
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core.client.state import notifications, task_progress
from buzz_core.client.state.tasks import Task
from buzz_core.client.workspace import Workspace
from buzz_core.text import counted
from buzz_tui import actions, settings
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.room.hints import task_hints
from buzz_tui.theme import palette
from buzz_tui.updates import ThrottledCall
from buzz_tui.widgets.room.job_tree import spend_label
from buzz_tui.widgets.text import origins, review_words, task_words
from buzz_tui.widgets.text.task_words import LinePart, cut, spread

_REFRESH_SECONDS = 0.25
_MAX_ROWS = 500
_ONE_LINE_FROM = 120
_MARGINS = 7  # The list's own, and its scroll bar.
_ORIGIN_CELLS = 30
_EMPTY = """\
No task is open.

To begin one, mention an agent whose folder is a git repository, as in “@Dev fix the flaky test”. \
Each thread gets a checkout of its own. {agent} creates an agent.

A teammate's task shows here once they share it with you."""
_CHANGES = (
    notifications.TaskChanged
    | notifications.PresenceChanged
    | notifications.ApprovalsChanged
    | notifications.ConnectionChanged
)


class TasksScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("c", "closed")]

    def __init__(
        self, workspace: Workspace, open_: Callable[[Task], None], act: Callable[[Task, str], None]
    ) -> None:
        """`act` takes the name of one of `actions.ON_TASK`, or `cancel`."""
        super().__init__([])
        self._workspace, self._state = workspace, workspace.state
        self._open, self._act = open_, act
        self._shows_closed = False
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def on_mount(self) -> None:
        self.listen_to(self._state, self._on_notification)
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def on_key(self, event: events.Key) -> None:
        key = event.character if event.is_printable else event.key
        names = (*(each.name for each in actions.ON_TASK), "cancel")
        name = next((x for x in names if settings.key_of(x) == key), None)
        if name and (task := self._chosen()) and self.is_active:
            event.stop()
            event.prevent_default()
            self._act(task, name)

    def action_closed(self) -> None:
        self._shows_closed = not self._shows_closed
        self._redraw()
        if self._shows_closed:
            self._load_closed()

    @work(exclusive=True)
    async def _load_closed(self) -> None:
        with self.showing_errors():
            await self._workspace.tasks.load_closed()

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, _CHANGES):
            self._redraws.request()

    def _chosen(self) -> Task | None:
        row = self.highlighted_in(self.rows)
        return self._state.tasks.get(*row.item) if row and isinstance(row.item, tuple) else None

    def _redraw(self) -> None:
        state = self._state
        tasks = [x for x in task_progress.by_need(state) if x.is_open or self._shows_closed]
        self.update_rows(self._rows(tasks[:_MAX_ROWS]))
        self.header.show("Tasks", "with the closed ones" if self._shows_closed else "")
        if state.offline_reason:
            self.show_error(f"Offline, so this may be out of date. {state.offline_reason}")
        elif tasks:
            self.set_status(self._summary(tasks))
        else:
            self.set_status(_EMPTY.format(agent=settings.key_of("agent")))
        self._show_keys()

    def _summary(self, tasks: list[Task]) -> str:
        words = [task_words.state_of(self._state, task) for task in tasks]
        counts = [counted(n, x, x.replace("needs ", "need ", 1)) for x, n in Counter(words).items()]
        rest = [f"the first {counted(_MAX_ROWS, 'task')} are listed"] if tasks[_MAX_ROWS:] else []
        return " · ".join([*counts, *rest])

    @on(OptionList.OptionHighlighted)
    def _show_keys(self) -> None:
        task = self._chosen()
        hints = [("enter", "open"), *task_hints(self._state, task)] if task else []
        closed = ("c", "hide closed" if self._shows_closed else "closed")
        self.keys.show(*hints, closed, ("esc", "back"))

    def _rows(self, tasks: list[Task]) -> Iterator[ListRow]:
        """A job's task stands under its thread's, and that takes the place of the first of them."""
        threads: dict[tuple[str, str], list[Task]] = {}
        for task in tasks:
            threads.setdefault((task.channel, task.latest.thread_root or task.id), []).append(task)
        for group in threads.values():
            has_parent = not all(task.latest.is_job for task in group)
            for task in sorted(group, key=lambda task: task.latest.is_job):
                line = self._line(task, is_nested=has_parent and task.latest.is_job)
                yield ListRow(
                    Content.from_rich_text(line), partial(self._open, task), item=task.key
                )

    def _line(self, task: Task, *, is_nested: bool) -> Text:
        state, colors = self._state, palette()
        width = (self.size.width or self.app.size.width) - _MARGINS
        indent = "  " if is_nested else ""
        style = Style(bold=not is_nested) if task.is_open else colors.quiet
        branch = ("╰ " if is_nested else "", colors.quiet)
        title = Text.assemble(branch, task_words.signed_title(state, task, style))
        where = "" if is_nested else f"  {origins.place(state, task.channel)}"
        origin = cut(Text(task_words.agent_of(state, task) + where, colors.quiet), _ORIGIN_CELLS)
        spend = LinePart(Text(spend_label(task.spend), colors.quiet), 0)
        discussion = task_progress.discussion_of(state, task)
        verdicts = review_words.verdicts_of(state, discussion) if task.is_open else ()
        more = [*(LinePart(each, 5) for each in verdicts), spend]
        if width + _MARGINS < _ONE_LINE_FROM:
            status = task_words.status_line(state, task, width - 2 - len(indent), *more)
            return Text.assemble(spread(title, origin, width), "\n  ", indent, status)
        column = (width - _ORIGIN_CELLS) * 2 // 5
        title.truncate(column, overflow="ellipsis", pad=True)
        status = task_words.status_line(state, task, width - column - _ORIGIN_CELLS - 4, *more)
        status.pad_right(width - column - _ORIGIN_CELLS - 4 - status.cell_len)
        return Text("  ").join([title, status, origin])
