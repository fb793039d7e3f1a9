"""A thread's tree of jobs: its rows, and the widget that shows them above the composer."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import msgspec
from rich.style import Style
from rich.text import Text
from textual.timer import Timer

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.jobs import MAX_DEPTH, Job, JobState
from buzz_core.protocol.agents.usage import Spend
from buzz_core.text import one_line
from buzz_tui import clock
from buzz_tui.settings import key_of
from buzz_tui.theme import palette
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import wrapped

_MARKS = {
    JobState.WAITING: ("○", "$quiet"),
    JobState.WORKING: ("◐", "$warning"),
    JobState.DONE: ("✓", "$success"),
    JobState.FAILED: ("✗", "$error"),
    JobState.CANCELLED: ("⊘", "$quiet"),
}
_URGENCY = (JobState.WORKING, JobState.WAITING, JobState.FAILED, JobState.CANCELLED, JobState.DONE)
_NEEDS_A_REASON = (JobState.FAILED, JobState.CANCELLED)
_MIN_TASK_CELLS = 26
"""With less than this for the guides, assignee and task, only the glyph tells the state."""
_MAX_NAME, _MAX_TEXT = 14, 2000
_MAX_LINES = 16
_TICK_SECONDS = 0.5  # At one second, a late tick would skip a number.


class JobNode(msgspec.Struct, frozen=True):
    job: Job
    above: tuple[str, ...]
    """The ids of its nearest ancestors, the furthest first."""
    guide: str
    """What stands before its row."""
    trunk: str
    """What stands before the lines under its row."""


def flatten(roots: Sequence[Job], only: Collection[str] | None = None) -> list[JobNode]:
    """Return the jobs in the order that they are drawn."""
    found = []
    pending = [
        JobNode(job, (), "", "") for job in reversed(roots) if only is None or job.id in only
    ]
    while pending:
        found.append(parent := pending.pop())
        above = (*parent.above, parent.job.id)[-MAX_DEPTH:]
        stem = parent.trunk[: 2 * MAX_DEPTH]  # Another relay may allow any depth.
        children = [job for job in parent.job.children if only is None or job.id in only]
        for job in reversed(children):
            guide, trunk = ("╰ ", "  ") if job is children[-1] else ("├ ", "│ ")
            pending.append(JobNode(job, above, stem + guide, stem + trunk))
    return found


def spend_label(spend: Spend) -> str:
    if spend.cost:
        return f"${spend.cost:,.2f}" if spend.cost >= 0.005 else "<$0.01"
    if spend.tokens < 1000:
        return f"{spend.tokens} tok" if spend.tokens else ""
    if spend.tokens < 999_500:
        return f"{spend.tokens / 1000:.0f}k tok"
    return f"{spend.tokens / 1e6:.1f}M tok"


class JobTreeRenderer:
    """Keep it while the jobs stay the same: a state or a spend is read from every update."""

    def __init__(self, state: RelayState, roots: Sequence[Job], width: int) -> None:
        self._state, self._roots, self._width = state, roots, width
        self._all = flatten(roots)
        self._states = {each.job.id: each.job.state for each in self._all}
        self._spends = {each.job.id: each.job.spend for each in self._all}

    def matches(self, roots: Sequence[Job], width: int) -> bool:
        return width == self._width and list(map(id, roots)) == list(map(id, self._roots))

    def in_full(self) -> list[Text]:
        """Every job, with its task and last words under it."""
        lines = []
        for node, row in self._rows(self._all):
            job = node.job
            task = one_line(job.details.task, _MAX_TEXT)
            lines.append(row)
            if task not in row.plain:
                lines += self._under(node, task, Style())
            lines += self._final_text(node)
        return lines

    def fitted(self, height: int) -> list[Text]:
        """A heading and the tree. If not all fits, the open and the failed jobs come first."""
        reasons = sum(state in _NEEDS_A_REASON for state in self._states.values())
        if 1 + len(self._all) + reasons <= height:
            lines = self._tree(self._all, 2)
            if len(lines) >= height:
                lines = self._tree(self._all, 1)
            return [self._heading(), *lines]
        shown = flatten(self._roots, self._most_urgent(height - 2))
        more = f"… {len(self._all) - len(shown)} more; {key_of('jobs')} lists all"
        return [self._heading(), *self._tree(shown, 1), Text(more, palette().quiet)][:height]

    def _most_urgent(self, lines: int) -> set[str]:
        states = self._states
        chosen: set[str] = set()
        latest_first = self._all[::-1]
        for each in sorted(latest_first, key=lambda x: _URGENCY.index(states[x.job.id])):
            added = {each.job.id, *each.above} - chosen
            cost = sum(1 + (states[id_] in _NEEDS_A_REASON) for id_ in added)
            if cost <= lines:
                chosen |= added
                lines -= cost
        return chosen

    def _heading(self) -> Text:
        colors = palette()
        counts = Counter(self._states.values())
        still_open = counts[JobState.WAITING] + counts[JobState.WORKING]
        failed = counts[JobState.FAILED]
        details = [
            f"{still_open} open" if still_open else "",
            f"{failed} failed" if failed else "",
            spend_label(sum(self._spends.values(), Spend())),
        ]
        hint = Text.assemble(" ", (key_of("cancel"), colors.accent), (" cancels", colors.quiet))
        hint = hint if still_open else Text()
        room = self._width - hint.cell_len
        title = Text.assemble(("Jobs", "bold"))
        for detail in filter(None, details):
            if title.cell_len + len(detail) + 3 <= room:
                title.append(f" · {detail}", colors.quiet)
        rule = (" " + "─" * room)[: max(room - title.cell_len, 0)]
        return Text.assemble(title, (rule, colors.line), hint)

    def _tree(self, shown: Sequence[JobNode], lines_per_reason: int) -> list[Text]:
        lines = []
        for node, row in self._rows(shown):
            lines.append(row)
            if self._states[node.job.id] in _NEEDS_A_REASON:
                lines += self._final_text(node, lines_per_reason)
        return lines

    def _rows(self, shown: Sequence[JobNode]) -> Iterator[tuple[JobNode, Text]]:
        now = clock.now()
        colors = palette()
        details = [
            (
                self._states[job.id],
                clock.duration_label(job.seconds(now)),
                spend_label(self._spends[job.id]),
            )
            for job in (each.job for each in shown)
        ]
        widths = [max(map(len, column)) for column in zip(*details, strict=True)]
        has_words = self._width - sum(widths) - 2 * len(widths) >= _MIN_TASK_CELLS
        for node, (job_state, elapsed, spend) in zip(shown, details, strict=True):
            job = node.job
            glyph, color = _MARKS[job_state]
            style = colors.of_variable(color)
            right = Text.assemble(
                (f"  {job_state:<{widths[0]}}" if has_words else "", style),
                (f"  {elapsed:>{widths[1]}}", colors.quiet),
                (f"  {spend:>{widths[2]}}" if widths[2] else "", colors.quiet),
            )
            left = Text.assemble(
                (node.guide, colors.quiet), (f"{glyph} ", style), self._name(job), " "
            )
            left.append(one_line(job.details.task[:_MAX_TEXT], self._width))
            left.truncate(max(self._width - right.cell_len, 1), overflow="ellipsis", pad=True)
            yield node, left + right

    def _name(self, job: Job) -> Text:
        if not (key := job.details.assignee):
            return Text("nobody", palette().quiet)
        fitted = titles.fitted_name(self._state, self._state.people[key], _MAX_NAME)
        name = Text(fitted, palette().author(key, self._state.me))
        name.truncate(_MAX_NAME, overflow="ellipsis")
        return name

    def _final_text(self, node: JobNode, limit: int | None = None) -> list[Text]:
        job, colors = node.job, palette()
        words = one_line(job.final_text[: 2 * _MAX_TEXT], _MAX_TEXT)
        if not words and job.state in _NEEDS_A_REASON:
            ending = "failed" if job.state is JobState.FAILED else "was cancelled"
            words = f"It {ending}, unexplained."
        style = colors.bad if job.state is JobState.FAILED else colors.quiet
        return self._under(node, words, style, limit) if words else []

    def _under(
        self, node: JobNode, words: str, style: Style, limit: int | None = None
    ) -> list[Text]:
        stem = node.trunk + ("│ " if node.job.children else "  ")
        room = max(self._width - len(stem), 1)
        lines = wrapped(Text(words[: (limit + 1) * room] if limit else words, style), room)
        if limit and len(lines) > limit:
            lines[limit - 1 :] = [
                Text(" ".join(x.plain.strip() for x in lines[limit - 1 :]), style)
            ]
            lines[-1].truncate(room, overflow="ellipsis")
        return [Text.assemble((stem, palette().quiet), line) for line in lines]


class JobTree(LineWidget):
    """It asks for the lines that it needs, and fits itself into those that it is given."""

    def __init__(self, state: RelayState) -> None:
        super().__init__()
        self._state = state
        self._roots: Sequence[Job] = ()
        self._rows = JobTreeRenderer(state, (), 0)
        self._ticker: Timer | None = None

    def show(self, roots: Sequence[Job]) -> None:
        self._roots = roots
        self.display = bool(roots)
        is_running = any(each.job.ending is None for each in flatten(roots))
        if is_running and self._ticker is None:
            self._ticker = self.set_interval(_TICK_SECONDS, self._draw)
        elif self._ticker and not is_running:
            self._ticker.stop()
            self._ticker = None
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def _draw(self) -> None:
        if not (self._roots and self.size.width):
            self.paint([])
            return
        if not self._rows.matches(self._roots, self.size.width):
            self._rows = JobTreeRenderer(self._state, self._roots, self.size.width)
        lines = self._rows.fitted(_MAX_LINES)
        self.styles.height = len(lines)
        if len(lines) > self.size.height:
            lines = self._rows.fitted(self.size.height)
        self.paint([self.fill(self.strip_of(line)) for line in lines])
