"""A timeline's layout: each entry's rendered lines, cached, and which lines are in view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.cache import LRUCache
from textual.strip import Strip

from buzz_core.client.state import task_progress
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import AnswerLine, Caption, Entry, EntryList, Post, StepLine
from buzz_core.client.state.progress import AgentProgress, ProgressState, progress_of
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.chat.system import SystemLine
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui import clock
from buzz_tui.theme import palette
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import Markdown, rule
from buzz_tui.widgets.timeline import rows, steps
from buzz_tui.widgets.timeline.pictures import PictureRenderer

MARGIN = 1
"""For the selection's mark on the left, and the scroll position's on the right."""
_ACTOR_CELLS = 12


@dataclass
class RenderedEntry:
    lines: list[Text]
    lead: int
    """How many of the lines stand above the entry itself."""
    has_clock: bool = False
    strips: dict[tuple[int, bool], Strip] = field(default_factory=dict)


class TimelineContent(msgspec.Struct, frozen=True):
    conversation: Conversation
    entries: EntryList
    intro: str = ""
    """Markdown that stands above the first entry."""
    on_card: frozenset[tuple[str, str]] = frozenset()
    """Each agent and thread whose request has a card, and so needs no line as well."""
    task: Task | None = None
    """The one that the header above shows."""
    open_thread: str | None = None


class _Body(NamedTuple):
    render: Callable[[], list[Text]]
    depends_on: object
    """What its lines depend on besides its entry."""
    clock: str
    """The running time that it shows, if any."""


def _progress_to_show(
    state: RelayState, content: TimelineContent, post: Post
) -> list[AgentProgress]:
    """Leave out what a card or the task's header says."""
    said = {(x, ProgressState.ASKING) for x, root in content.on_card if root == post.message.root}
    if task := content.task:
        said |= {(record.agent, ProgressState.WORKING) for record in task.records}
        if task.state is TaskState.QUEUED:
            said.add((task.current.agent, ProgressState.QUEUED))
    found = progress_of(state, content.conversation, post)
    return [x for x in found if (x.agent, x.state) not in said]


class RenderCache:
    def __init__(
        self, widget: LineWidget, workspace: Workspace, pictures: PictureRenderer, in_thread: bool
    ):
        self.first_new: str | None = None
        self.openings: dict[str, steps.StepExpansion] = {}
        """The steps that the user has opened or closed."""
        self._widget = widget
        self._workspace = workspace
        self._pictures = pictures
        self._in_thread = in_thread
        self._drawn: LRUCache[str, tuple[object, RenderedEntry]] = LRUCache(400)

    def clear(self) -> None:
        self._drawn.clear()

    def opening_of(self, line: StepLine) -> steps.StepExpansion:
        return self.openings.get(line.id) or steps.usual_opening(line)

    def get(self, content: TimelineContent, index: int) -> RenderedEntry:
        entry = content.entries[index]
        previous = content.entries[index - 1] if index else None
        divider = self._divider(content, index, entry)
        intro = "" if index else content.intro
        continued = not divider and rows.is_continuation(previous, entry)
        continued = continued and not self._tasks_under(content, previous)
        if isinstance(entry, StepLine):
            body = self._step(content, entry)
        else:
            body = self._post(content, entry, continued)
        state = (entry, divider, intro, continued, index == 0, body.depends_on, body.clock)
        known = self._drawn.get(entry.id)
        if known and known[0] == state:
            return known[1]
        lead = self.prose(intro)
        if not continued and (lead or index):
            lead.append(Text())
        if divider:
            lead.append(rule(divider, self._width, is_accented=entry.id == self.first_new))
        rendered = RenderedEntry([*lead, *(body.render() or [Text()])], len(lead), bool(body.clock))
        self._drawn.discard(entry.id)
        self._drawn[entry.id] = (state, rendered)
        return rendered

    def _step(self, content: TimelineContent, line: StepLine) -> "_Body":
        from buzz_tui.widgets.timeline.step_renderer import StepRenderer  # Late: not at start.

        renderer = StepRenderer(line, self.opening_of(line), self._width)
        actors = content.entries.actors
        return _Body(
            lambda: renderer.render(self._actor_column(line.agent, actors)),
            (renderer.opening, actors),
            steps.running_time(line),
        )

    def _actor_column(self, agent: str, actors: frozenset[str]) -> Text:
        if len(actors) < 2:
            return Text()
        state = self._workspace.state
        names = {x: Text(titles.fitted_name(state, state.people[x], _ACTOR_CELLS)) for x in actors}
        width = min(max(name.cell_len for name in names.values()), _ACTOR_CELLS)
        names[agent].truncate(width, overflow="ellipsis", pad=True)
        return Text(f"{names[agent].plain} ", palette().author(agent, state.me) + Style(bold=False))

    def _post(
        self,
        content: TimelineContent,
        entry: Post | SystemLine | AnswerLine | Caption,
        continued: bool,
    ) -> "_Body":
        state, tasks = self._workspace.state, self._tasks_under(content, entry)
        progress = _progress_to_show(state, content, entry) if isinstance(entry, Post) else ()
        is_open = bool(tasks) and entry.id == content.open_thread
        renderer = rows.EntryRenderer(
            self._workspace,
            content.conversation,
            self._pictures,
            self._width,
            self._in_thread,
            tasks,
            is_open,
        )
        around = [
            (task_progress.is_stopped(state, x), bool(state.tasks.overlaps(x))) for x in tasks
        ]
        running = (x.current.working_since for x in tasks if task_progress.is_running(state, x))
        return _Body(
            lambda: renderer.render(entry, progress, continued=continued),
            (progress, tasks, around, is_open),
            " ".join(map(clock.since_label, filter(None, running))),
        )

    def _tasks_under(self, content: TimelineContent, entry: Entry | None) -> Sequence[Task]:
        if self._in_thread or not isinstance(entry, Post):
            return ()
        return task_progress.tasks_of_thread(
            self._workspace.state, content.conversation.id, entry.id
        )

    def prose(self, markdown: str) -> list[Text]:
        return Markdown(markdown).lines(self._width) if markdown else []

    def strip(self, rendered: RenderedEntry, row: int, *, is_selected: bool = False) -> Strip:
        marked = is_selected and row >= rendered.lead
        if (row, marked) not in rendered.strips:
            gutter = Segment("▌", palette().accent) if marked else Segment(" ")
            strip = Strip([gutter, *self._widget.strip_of(rendered.lines[row])])
            style = palette().raised if marked else None
            rendered.strips[row, marked] = self._widget.fill(strip, style)
        return rendered.strips[row, marked]

    @property
    def _width(self) -> int:
        return self._widget.size.width - 2 * MARGIN

    def _divider(self, content: TimelineContent, index: int, entry: Entry) -> str:
        if self._in_thread and index < 2:
            replies = content.entries.post_count - 1 if index and not content.entries.actors else 0
            return rows.reply_count_label(content.conversation, replies) if replies else ""
        day = clock.day_label(entry.created_at)
        is_same_day = index and clock.day_label(content.entries[index - 1].created_at) == day
        labels = [] if is_same_day else [day]
        return " · ".join([*labels, "new"] if entry.id == self.first_new else labels)


class ScrollAnchor(msgspec.Struct, frozen=True):
    """The top of the view, as a distance from the end of one entry.

    So older history, and changes to that entry or above it, never move the text.
    """

    entry: Entry
    lines_left: int


class Viewport(msgspec.Struct, frozen=True):
    """Finds the lines in view, measuring only the entries near them."""

    entries: EntryList
    height_of: Callable[[int], int]
    height: int

    def at_bottom(self) -> list[tuple[int, int]]:
        """Return the entry and the row within it of each line in view."""
        return self._from(len(self.entries), -self.height)

    def at(self, anchor: ScrollAnchor | None) -> list[tuple[int, int]]:
        if anchor is None:
            return self.at_bottom()
        index = self.entries.index_of(anchor.entry)
        is_there = index < len(self.entries) and self.entries[index].id == anchor.entry.id
        row = self.height_of(index) - anchor.lines_left if is_there else 0
        return self.starting(index, row)

    def starting(self, index: int, row: int) -> list[tuple[int, int]]:
        """`row` may lie outside that entry, on either side."""
        lines = self._from(index, row)
        return lines if len(lines) == self.height else self.at_bottom()

    def anchor_of(self, lines: list[tuple[int, int]]) -> ScrollAnchor | None:
        """Return `None` for a view that is at the bottom."""
        last = len(self.entries) - 1
        if not lines or lines[-1] == (last, self.height_of(last) - 1):
            return None
        index, row = lines[0]
        return ScrollAnchor(self.entries[index], self.height_of(index) - row)

    def _from(self, index: int, row: int) -> list[tuple[int, int]]:
        while row < 0 and index > 0:
            index -= 1
            row += self.height_of(index)
        row = max(row, 0)
        lines: list[tuple[int, int]] = []
        while index < len(self.entries) and len(lines) < self.height:
            height = self.height_of(index)
            lines += [(index, n) for n in range(row, min(height, row + self.height - len(lines)))]
            index += 1
            row = max(row - height, 0)
        return lines
