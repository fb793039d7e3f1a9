"""The lines above a task's thread: its state, what it has changed, and what to look out for."""

from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from buzz_core.client.state import task_progress
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import counted
from buzz_tui.theme import palette
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.room.job_tree import spend_label
from buzz_tui.widgets.text import review_words, task_words
from buzz_tui.widgets.text.markdown import wrapped
from buzz_tui.widgets.text.task_words import LinePart, cut, quoted

_MAX_PORTS = 3
_NOTE_ROWS = 2
_NEARLY_FULL = 80


class TaskHeader(LineWidget):
    def __init__(self, state: RelayState, *, in_thread: bool) -> None:
        super().__init__()
        self._state, self._in_thread = state, in_thread
        self._task_shown: Task | None = None

    def show(self, task: Task | None) -> None:
        self._task_shown = task
        self.display = task is not None
        self.on_resize()

    def on_resize(self) -> None:
        task, width = self._task_shown, self.size.width
        if task is None or not width:
            return
        lines = [self._title(task, width), *task_words.flowed([*_facts(self._state, task)], width)]
        for note in _notes(self._state, task, width):
            rows = wrapped(note, width)
            last = Text(" ").join(rows[_NOTE_ROWS - 1 :])
            lines += [*rows[: _NOTE_ROWS - 1], *([cut(last, width)] if last else [])]
        if len(lines) != self.size.height:
            self.styles.height = len(lines)
        self.paint([self.fill(self.strip_of(line)) for line in lines])

    def _title(self, task: Task, width: int) -> Text:
        state, colors = self._state, palette()
        is_stopped = task_progress.is_stopped(state, task)
        is_held_up = is_stopped and task.state in task_progress.UNDER_WAY
        word = "" if is_held_up else task_words.state_of(state, task)
        parts = [
            LinePart(
                Text(task_words.agent_of(state, task) if self._in_thread else "", colors.quiet), 0
            ),
            LinePart(Text(word, task_words.sign_of(state, task)[1]), 2),
            LinePart(Text("agent is stopped" if is_stopped else "", colors.warning), 1),
        ]
        title = Text(task_words.title_of(state, task), Style(bold=True))
        leave = Text("esc" if self._in_thread else "", colors.quiet)
        line = task_words.fitted(title, parts, width - leave.cell_len - 2)
        return task_words.spread(line, leave, width)


def _facts(state: RelayState, task: Task) -> Iterator[Text]:
    colors, record = palette(), task.current
    yield Text(
        "" if task.state is TaskState.LANDED else quoted(task.latest.branch, 40), colors.quiet
    )
    is_empty = task.state is TaskState.READY and not task.changes.file_count
    yield Text("no changes", colors.quiet) if is_empty else task_words.size_of(task.changes)
    if task.state is not TaskState.DISCARDED:
        yield review_words.checks_of(task.checks)
        yield from review_words.verdicts_of(state, task_progress.discussion_of(state, task))
        yield from review_words.landing_of(task)
    yield Text(spend_label(task.spend), colors.quiet)
    if not task.is_open:
        return
    if record.context_size > 0:
        percent = min(100 * record.context_used // record.context_size, 100)
        yield Text(
            f"context {percent}%", colors.warning if percent >= _NEARLY_FULL else colors.quiet
        )
    if not task_progress.is_stopped(state, task):
        ports = {port: x.forwarded.get(port) for x in task.records for port in x.ports}
        first = sorted(ports, key=lambda port: (not ports[port], port))[:_MAX_PORTS]
        for port in first:
            local = f" → localhost:{ports[port]}" if ports[port] else ""
            yield Text(f"port {port}{local}", colors.link if local else colors.quiet)
        if len(ports) > len(first):
            yield Text(counted(len(ports) - len(first), "more port"), colors.quiet)
    if task.owner == state.me and (readers := task.latest.shared_with):
        who = state.people[readers[0]].name if len(readers) == 1 else f"{len(readers)} people"
        yield Text(f"shared with {who}", colors.quiet)


def _notes(state: RelayState, task: Task, width: int) -> Iterator[Text]:
    colors = palette()
    is_on_a_card = task.state is TaskState.NEEDS_YOU and task_progress.approval_of(state, task)
    has_reason = task.state in (TaskState.QUEUED, TaskState.FAILED, TaskState.NEEDS_YOU)
    reason = quoted(task.current.reason, 400)
    if has_reason and reason and not (is_on_a_card or _is_last_reply(state, task, reason)):
        yield Text(reason, task_words.sign_of(state, task)[1])
    if task.is_open and task.changes.conflicts:
        yield Text(f"✗ Conflicts in {task_words.paths_of(task.changes.conflicts)}", colors.bad)
    if conflict := task.branch_conflict:
        branch, agent = quoted(conflict.branch, 40), state.people[task.current.agent].name
        first = "" if conflict.is_checked_out else f" Check out {branch}, then"
        remedy = f"{first} /fix hands it to {agent}." if task.owner == state.me else ""
        words = f"! Conflicts with {branch} in {task_words.paths_of(conflict.paths)}.{remedy}"
        yield Text(words, colors.warning)
    if overlap := task_words.overlap_of(state, task, width):
        yield overlap


def _is_last_reply(state: RelayState, task: Task, reason: str) -> bool:
    """A turn that fails says why in its thread, and the header need not say that again."""
    conversation = state.conversations.get(task.channel)
    root = conversation.post(task.latest.thread_root or "") if conversation else None
    return bool(root and root.last_reply and quoted(root.last_reply.text, 400) == reason)
