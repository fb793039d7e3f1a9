"""How a task is named, and one line on how far it has got."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from buzz_core.client.state import task_progress
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.agents.approval_words import wish_of
from buzz_core.protocol.tasks.records import TaskChanges, TaskState
from buzz_core.text import counted, one_line
from buzz_tui import clock
from buzz_tui.theme import palette
from buzz_tui.widgets.text import review_words
from buzz_tui.widgets.text.changes import counts, shorten_path
from buzz_tui.widgets.text.markdown import NO_BADGE

_SIGNS = {
    TaskState.NEEDS_YOU: ("!", "$warning"),
    TaskState.FAILED: ("✗", "$error"),
    TaskState.READY: ("✓", "$success"),
    TaskState.WORKING: ("◐", "$secondary"),
    TaskState.QUEUED: ("○", "$quiet"),
    TaskState.LANDED: ("●", "$secondary"),
    TaskState.DISCARDED: ("×", "$quiet"),
}
_MIN_LEAD_CELLS = 18
_PATH_CELLS, _MIN_TITLE_CELLS = 32, 24
_GAP = "   "


class LinePart(NamedTuple):
    """A part of a line. Where there is too little room, the lowest rank goes first."""

    text: Text
    rank: int


def fitted(lead: Text, parts: Sequence[LinePart], width: int) -> Text:
    """Join parts to a lead, which is shortened to make room, but only so far."""
    kept = [part for part in parts if part.text]
    while True:
        end = Text.assemble(*(Text.assemble((" · ", palette().quiet), x.text) for x in kept))
        if not kept or min(lead.cell_len, _MIN_LEAD_CELLS) + end.cell_len <= width:
            return Text.assemble(cut(lead, width - end.cell_len), end)
        kept.remove(min(kept, key=lambda part: part.rank))


def flowed(facts: Sequence[Text], width: int) -> list[Text]:
    """Put facts side by side, on as many lines as they need. None is split."""
    lines: list[Text] = []
    for fact in filter(None, facts):
        if lines and lines[-1].cell_len + len(_GAP) + fact.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], _GAP, fact)
        else:
            lines.append(cut(fact, width))
    return lines


def cut(text: Text, width: int) -> Text:
    line = text.copy()
    line.truncate(max(width, 1), overflow="ellipsis")
    return line


def spread(left: Text, right: Text, width: int) -> Text:
    """Put two texts at the ends of one line. The left one is cut if they would touch."""
    if not right:
        return cut(left, width)
    left = cut(left, width - right.cell_len - 2)
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)


def quoted(text: str, limit: int = 200) -> str:
    """Return an agent's words for one line of ours."""
    return one_line(text[: 4 * limit], limit).translate(NO_BADGE)


def title_of(state: RelayState, task: Task) -> str:
    """Tasks that are compared have the same title, so each starts with what sets it apart."""
    title = quoted(task.title) or "Untitled"
    return f"{contender_of(state, task)}: {title}" if task.first.comparison else title


def told_apart(title: str, others: Iterable[str], width: int) -> str:
    """If a title would be cut to the same as another, begin at the word that differs."""
    twins = [x for x in others if x != title and x[: width - 1] == title[: width - 1]]
    starts = (n + 1 for n, character in enumerate(title) if character == " ")
    start = max((n for n in starts for x in twins if x.startswith(title[:n])), default=0)
    return f"…{title[start:]}" if start else title


def contender_of(state: RelayState, task: Task) -> str:
    record = task.first
    has_twin = any(x.first.agent == record.agent for x in task_progress.rivals_of(state, task))
    model = quoted(record.model.removesuffix(" (recommended)"), 40)
    return (has_twin and model) or state.people[record.agent].name


def signed_title(state: RelayState, task: Task, style: Style) -> Text:
    glyph, color = sign_of(state, task)
    return Text.assemble((f"{glyph} ", color), (title_of(state, task), style))


def agent_of(state: RelayState, task: Task) -> str:
    """An idle task names all of its agents, or it would pass for that of its last reviewer."""
    is_under_way = task.state in task_progress.UNDER_WAY
    records = [task.current] if is_under_way else sorted(task.records, key=lambda x: x.created_at)
    name = ", ".join(state.people[record.agent].name for record in records)
    return name if task.owner == state.me else f"{state.people[task.owner].name}'s {name}"


def sign_of(state: RelayState, task: Task) -> tuple[str, Style]:
    is_held_up = task.state in task_progress.UNDER_WAY and task_progress.is_stopped(state, task)
    needs_a_look = is_held_up or task.branch_conflict
    glyph, color = _SIGNS[TaskState.NEEDS_YOU if needs_a_look else task.state or TaskState.QUEUED]
    return glyph, palette().of_variable(color)


def state_of(state: RelayState, task: Task) -> str:
    if task.state is TaskState.NEEDS_YOU and task.owner != state.me:
        return f"needs {state.people[task.owner].name}"
    return task.state or ""


def size_of(changes: TaskChanges) -> Text:
    if not changes.file_count:
        return Text()
    files = (f"{counted(changes.file_count, 'file')} ", palette().quiet)
    return Text.assemble(files, counts(changes.added, changes.removed))


def paths_of(paths: Sequence[str]) -> str:
    first = quoted(shorten_path(paths[0], _PATH_CELLS))
    return f"{first} and {counted(len(paths) - 1, 'more file')}" if paths[1:] else first


def overlap_of(state: RelayState, task: Task, width: int) -> Text:
    if not (overlaps := state.tasks.overlaps(task)):
        return Text()
    other, more = overlaps[0].other, len(overlaps) - 1
    whose = "" if other.owner == state.me else f"{state.people[other.owner].name}'s "
    who = f" and {counted(more, 'other task')} change" if more else " changes"
    paths = paths_of([*dict.fromkeys(path for each in overlaps for path in each.paths)])
    start, end = f"! {whose}“", f"”{who} the same lines of {paths}"
    if (room := width - cell_len(start + end)) < _MIN_TITLE_CELLS:
        room = max(room + width // 2, _MIN_TITLE_CELLS)  # It takes a second line anyway.
    return Text(start + cut(Text(title_of(state, other)), room).plain + end, palette().warning)


def status_line(
    state: RelayState, task: Task, width: int, *more: LinePart, in_channel: bool = False
) -> Text:
    """In a channel it has a clock, and the sign that a list has before the title."""
    colors, record = palette(), task.current
    glyph, style = sign_of(state, task)
    words = _status(state, task)
    needs_a_look = glyph in "!✗"
    lead = Text(words, style if needs_a_look else colors.quiet)
    if in_channel and (task.state is not TaskState.QUEUED or needs_a_look):
        lead = Text.assemble((f"{glyph} ", style), lead)
    parts = []
    if task.state in (TaskState.READY, TaskState.LANDED):
        parts.append(LinePart(size_of(task.changes) or Text("no changes", colors.quiet), 5))
    if in_channel and record.working_since and task_progress.is_running(state, task):
        parts.append(LinePart(Text(clock.since_label(record.working_since), colors.quiet), 5))
    if task.state is TaskState.READY:
        run = task.checks
        parts.append(LinePart(review_words.checks_of(run), 6 if run and run.failed else 4))
        parts.append(LinePart(Text("pull request" if task.pull_request else "", colors.link), 4))
    if task.state is TaskState.LANDED and task.landing and task.landing.reverted_by:
        parts.append(LinePart(Text("reverted", colors.warning), 6))
    if task.is_open and task.changes.conflicts:
        parts.append(LinePart(Text("conflicts", colors.bad), 7))
    if state.tasks.overlaps(task):
        parts.append(LinePart(Text("overlaps", colors.warning), 6))
    return fitted(lead, [*parts, *more], width)


def _status(state: RelayState, task: Task) -> str:
    record, reason = task.current, quoted(task.current.reason)
    if task.state in task_progress.UNDER_WAY and task_progress.is_stopped(state, task):
        return f"{state.people[record.agent].name} is stopped"
    if task.state is TaskState.WORKING:
        return quoted(record.doing) or "Working"
    if task.state is TaskState.NEEDS_YOU:
        approval = task_progress.approval_of(state, task)
        words = quoted(wish_of(approval)) if approval else reason or state_of(state, task)
        return words[0].upper() + words[1:]
    if conflict := task.branch_conflict:
        return f"Conflicts with {quoted(conflict.branch, 40)}"
    word = "Ready" if task.state is TaskState.READY else (task.state or "").capitalize()
    has_reason = reason and task.state in (TaskState.QUEUED, TaskState.FAILED)
    return f"{word} · {reason}" if has_reason else word
