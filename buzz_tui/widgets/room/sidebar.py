"""Tasks, workspaces, channels and agents, down the left. Only the rows in view are drawn."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip

from buzz_agents.hosting.workspaces import JoinedWorkspace
from buzz_core.client.state import task_progress
from buzz_core.client.state.conversation import MAX_UNREAD, Conversation
from buzz_core.client.state.tasks import Task
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.chat.preferences import STARS
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import counted, one_line
from buzz_tui import settings
from buzz_tui.context import Context
from buzz_tui.theme import palette
from buzz_tui.widgets.common import vim
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text import huddle_words, task_words, titles

_MAX_UNJOINED = 5
_FEW_CHANNELS = 500
_LISTED_PER_SECOND = 4000
"""With more than a few channels, the list and its totals are made anew less often than the rows."""
_MIN_TASKS, _ROWS_PER_TASK = 4, 6
_MIN_SCROLLING_ROWS = 7
_NAME_PADDING = 5  # Three cells before a name, and one on each side of what follows it.
_BOLD = Style(bold=True)
_PLAIN = Style()

Span = tuple[str, Style]


class ActionRow(msgspec.Struct, frozen=True):
    name: str
    label: str


@dataclass(frozen=True)
class TaskRow:
    """It stays equal as its task changes, so that the cursor stays on it."""

    key: tuple[str, str]
    task: Task = field(compare=False)


SidebarRow = JoinedWorkspace | Conversation | Profile | TaskRow | ActionRow | str
"""A plain string is a heading, which cannot be chosen."""


class Sidebar(LineWidget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [*vim.movement(), Binding("enter", "choose")]

    @dataclass
    class Chosen(Message):
        row: SidebarRow

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self._state = context.workspace.state
        self._preferences = context.workspace.preferences
        self._need_count = 0
        self._current: Conversation | None = None
        self._current_task: Task | None = None
        self._tasks: list[Task] = []
        self._rows: list[SidebarRow] = []
        self._totals: dict[object, Span] = {}
        self._listed_at = -math.inf
        self._will_list = False
        self._cursor = self._top = 0
        self._urgent_count = 0
        """How many rows, from the first, say what needs the user."""
        self._drawn: dict[tuple[object, ...], Strip] = {}

    def show(self, current: Conversation | None, task: Task | None) -> None:
        at_cursor = self._rows[self._cursor] if self._rows and self.has_focus else current
        has_moved = current is not self._current
        self._current, self._current_task = current, task
        every = task_progress.by_need(self._state)
        self._tasks = [each for each in every if each.is_open]
        count = sum(len(x.workspace.state.conversations) for x in self.context.workspaces.all())
        wait = self._listed_at + count / _LISTED_PER_SECOND - time.monotonic()
        if has_moved or count <= _FEW_CHANNELS or wait <= 0:
            self._need_count = len(self.context.workspaces.needs())
            urgent = [ActionRow("inbox", "Needs you"), *self._task_rows()]
            self._rows, self._totals = [*urgent, *self._listed()], {}
            self._urgent_count = len(urgent)
            self._listed_at = time.monotonic()
        elif not self._will_list:
            self._will_list = True
            self.set_timer(wait, self._list_now)
        self._cursor = self._rows.index(at_cursor) if at_cursor in self._rows else 0
        self._draw(to_cursor=has_moved)

    def redraw(self) -> None:
        self.show(self._current, self._current_task)

    def invalidate(self) -> None:
        self._drawn = {}

    def fit(self) -> None:
        self.invalidate()
        self.redraw()
        self._draw(to_cursor=True)

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.redraw()

    def on_click(self, click: events.Click) -> None:
        if click.y == 0:
            self.post_message(self.Chosen(ActionRow("relays", "")))
        elif click.y <= len(in_view := self._in_view()):
            self._cursor = in_view[click.y - 1]
            self.action_choose()

    def on_mouse_scroll_up(self) -> None:
        self._top -= 2
        self._draw()

    def on_mouse_scroll_down(self) -> None:
        self._top += 2
        self._draw()

    def action_step(self, lines: int) -> None:
        stops = [index for index, row in enumerate(self._rows) if not isinstance(row, str)]
        wanted = stops.index(self._cursor) + lines if self._cursor in stops else 0
        self._cursor = stops[min(max(wanted, 0), len(stops) - 1)]
        self._draw(to_cursor=True)

    def action_page(self, fraction: float) -> None:
        self.action_step(int(fraction * self.size.height))

    def action_end(self, last: bool) -> None:
        self.action_step(len(self._rows) * (1 if last else -1))

    def action_choose(self) -> None:
        self.post_message(self.Chosen(self._rows[self._cursor]))

    def _list_now(self) -> None:
        self._will_list, self._listed_at = False, -math.inf
        self.redraw()

    def _total(
        self, key: object, workspace: Workspace, rows: Callable[[], Iterable[SidebarRow]]
    ) -> Span:
        if key not in self._totals:
            self._totals[key] = _unread_badge(workspace, rows())
        return self._totals[key]

    def _listed(self) -> Iterator[SidebarRow]:
        listed = self._state.active_conversations()
        groups = self._groups(listed)
        grouped = {each for members in groups.values() for each in members}
        listed = [each for each in listed if each not in grouped]
        others = [each for each in listed if not self._state.is_member(each)]
        unlisted = set(others) - {self._current} if len(others) > _MAX_UNJOINED else set()
        if elsewhere := [x for x in self.context.workspaces.all() if x is not self.context.joined]:
            yield from ("", "WORKSPACES")
            yield from elsewhere
        call = self.context.huddle.call
        rooms = (self._state.conversations.get(call.room) if call else None, self._current)
        if rooms_shown := dict.fromkeys(x for x in rooms if x and x.is_huddle_room):
            yield ""
            yield from rooms_shown
        for (_, heading), members in sorted(groups.items()):
            yield from ("", heading)
            yield from members
        yield from ("", "CHANNELS")
        yield from (each for each in listed if not each.is_direct and each not in unlisted)
        if self._current and self._current.channel.archived and not self._current.is_huddle_room:
            yield self._current
        if unlisted:
            yield ActionRow("browse", f"{len(unlisted)} more…")
        yield ActionRow("channel", "New channel")
        if len(self._state.people.records) > 1:
            yield from ("", "DIRECT")
            yield from (each for each in listed if each.is_direct)
            yield ActionRow("dm", "New message")
        yield from ("", "AGENTS")
        yield from self._state.people.agents()
        yield ActionRow("agent", "New agent")

    def _groups(self, listed: list[Conversation]) -> dict[tuple[float, str], list[Conversation]]:
        """Return the starred ones and then each section's, by rank and heading."""
        groups: dict[tuple[float, str], list[Conversation]] = {}
        for each in listed:
            if self._preferences.has(STARS, each.id):
                groups.setdefault((-math.inf, "STARRED"), []).append(each)
            elif section := self._preferences.sections.of_channel(each.id):
                groups.setdefault((section.order, one_line(section.name).upper()), []).append(each)
        return groups

    def _task_rows(self) -> Iterator[SidebarRow]:
        tasks = [task for task in self._tasks if not task.latest.is_job]
        room = max(self.size.height // _ROWS_PER_TASK, _MIN_TASKS)
        # Those that are ready pile up, and must not hide what is at work.
        kept = sorted(tasks, key=lambda task: task.state is TaskState.READY)[: room - 1]
        shown = tasks if len(tasks) <= room else [x for x in tasks if any(x is y for y in kept)]
        if tasks:
            yield from ("", "TASKS")
            yield from (TaskRow(task.key, task) for task in shown)
        if len(shown) < len(tasks):
            yield ActionRow("tasks", f"{len(tasks) - len(shown)} more")

    @property
    def _fixed_count(self) -> int:
        """The rows that stay in sight while the others scroll."""
        has_room = self._urgent_count + _MIN_SCROLLING_ROWS < self.size.height
        return self._urgent_count if has_room else 1

    def _in_view(self) -> list[int]:
        fixed, end = self._fixed_count, min(self._top + self.size.height - 1, len(self._rows))
        return [*range(min(fixed, end)), *range(fixed + self._top, end)]

    def _draw(self, *, to_cursor: bool = False) -> None:
        height, fixed = self.size.height - 1, self._fixed_count
        colors = palette()
        if to_cursor:
            self._top = min(max(self._top, self._cursor - height + 3), self._cursor - fixed - 2)
        self._top = max(min(self._top, len(self._rows) - height), 0)
        if height <= fixed:
            return
        link = ("offline", colors.bad) if self._state.offline_reason else ("●", colors.good)
        title = (f" {self.context.title}", colors.accent + _BOLD)
        lines: list[tuple[tuple[Span, ...], Span, bool]] = [((title,), link, False)]
        for index in self._in_view():
            lines.append(
                (*self._label(self._rows[index]), self.has_focus and index == self._cursor)
            )
        above, below = self._rows[fixed : fixed + self._top], self._rows[self._top + height :]
        for y, hidden in ((1 + fixed, above), (-1, below)):
            if hidden:
                more = (f" {'↑' if y > 0 else '↓'} more", colors.quiet)
                total = self._total((y, len(hidden)), self.context.workspace, hidden.__iter__)
                lines[y] = ((more,), total, False)
        self._drawn = {line: self._drawn.get(line) or self._strip(*line) for line in lines}
        self.paint([self._drawn[line] for line in lines])

    def _strip(self, label: tuple[Span, ...], aside: Span, has_cursor: bool) -> Strip:
        line = Text.assemble(*label)
        line.truncate(self.size.width - len(aside[0]) - 2, overflow="ellipsis", pad=True)
        line = Text.assemble(line, " ", aside, " ")
        if has_cursor:
            line = Text(line.plain, palette().accent + Style(reverse=True))
        return self.fill(self.strip_of(line))

    def _label(self, row: SidebarRow) -> tuple[tuple[Span, ...], Span]:
        colors = palette()
        if isinstance(row, str):
            return ((f" {row}", colors.quiet),), ("", _PLAIN)
        if isinstance(row, Conversation):
            return self._channel(row)
        if isinstance(row, JoinedWorkspace):
            return self._workspace(row)
        if isinstance(row, Profile):
            return self._agent(row)
        if isinstance(row, TaskRow):
            glyph, color = task_words.sign_of(self._state, row.task)
            is_current = self._current_task and self._current_task.key == row.key
            title = (self._task_title(row.task), _BOLD if is_current else _PLAIN)
            return ((f" {glyph} ", color), title), ("", _PLAIN)
        key = (settings.hint(row.name)[0], colors.quiet)
        if row.name != "inbox":
            has_room = len(row.label) + len(key[0]) + _NAME_PADDING <= self.size.width
            return ((f" + {row.label}", colors.quiet),), key if has_room else ("", _PLAIN)
        count = self._need_count
        badge = (str(count), colors.accent + _BOLD) if count else key
        return ((f" {row.label}", _BOLD if count else _PLAIN),), badge

    def _task_title(self, task: Task) -> str:
        shown = (x.task for x in self._rows[: self._urgent_count] if isinstance(x, TaskRow))
        others = [task_words.title_of(self._state, x) for x in shown if x.key != task.key]
        width = self.size.width - _NAME_PADDING
        return task_words.told_apart(task_words.title_of(self._state, task), others, width)

    def _workspace(self, joined: JoinedWorkspace) -> tuple[tuple[Span, ...], Span]:
        colors, state = palette(), joined.workspace.state
        badge = self._total(joined.url, joined.workspace, state.joined)
        mark = (" ○ ", colors.quiet) if state.offline_reason else (" ● ", colors.good)
        return (mark, (joined.title, _BOLD if badge[0] else _PLAIN)), badge

    def _channel(self, conversation: Conversation) -> tuple[tuple[Span, ...], Span]:
        colors = palette()
        is_current = conversation is self._current
        badge = _unread_badge(self.context.workspace, [conversation])
        is_muted = self._preferences.is_muted(conversation.id)
        is_quiet = is_muted or not self._state.is_member(conversation)
        others = [key for key in conversation.channel.participants if key != self._state.me]
        mark = (titles.symbol(conversation), colors.quiet)
        if len(others) == 1 and self._state.people.is_present(others[0]):
            mark = ("●", colors.good)
        if conversation.huddles.live():
            mark = (huddle_words.SIGN, colors.good + _BOLD)
        style = colors.quiet if is_quiet else _PLAIN
        if is_current or badge[0]:
            style = _BOLD
        aside = ("muted", colors.quiet) if is_muted and not badge[0] else badge
        if others:
            members = sorted((self._state.people[key] for key in others), key=lambda x: x.name)
            title = ", ".join(self._name_beside(member, aside) for member in members)
        else:
            title = self._state.title_of(conversation)
        cursor = ("▌" if is_current else " ", colors.accent)
        return (cursor, mark, (f" {title}", style)), aside

    def _name_beside(self, member: Profile, aside: Span) -> str:
        width = self.size.width - _NAME_PADDING - len(aside[0])
        return titles.fitted_name(self._state, member, width)

    def _agent(self, agent: Profile) -> tuple[tuple[Span, ...], Span]:
        colors = palette()
        tasks = [x for x in self._tasks if any(each.agent == agent.key for each in x.records)]
        at_work = (x for x in tasks if x.current.agent == agent.key)
        is_busy = any(task_progress.is_running(self._state, task) for task in at_work)
        state = titles.agent_state(self._state, agent.key, is_busy=is_busy)
        gate = self._state.people.gate_of(agent.key)
        color = colors.of_variable(state.color)
        is_shared = agent.owner == self._state.me and gate and gate.is_shared
        aside = (state.word, color)
        if is_shared and not state.word:
            aside = ("shared", colors.warning)
        elif tasks and self._state.people.is_present(agent.key):
            words = counted(len(tasks), "task")
            has_room = len(agent.name) + len(words) + _NAME_PADDING <= self.size.width
            aside = (words if has_room else str(len(tasks)), colors.quiet)
        return ((f" {state.glyph} ", color), (self._name_beside(agent, aside), _PLAIN)), aside


def _unread_badge(workspace: Workspace, rows: Iterable[SidebarRow]) -> Span:
    """A muted channel counts only its mentions."""
    mentions = unread = 0
    for row in rows:
        if isinstance(row, Conversation) and workspace.state.is_member(row):
            unread_counts = workspace.inbox.unread_counts(row)
            mentions += unread_counts.mentions
            unread += 0 if workspace.preferences.is_muted(row.id) else unread_counts.unread
    if mentions:
        return (f"@{mentions}", palette().accent + _BOLD)
    return (f"{MAX_UNREAD - 1}+" if unread >= MAX_UNREAD else str(unread or ""), _PLAIN)
