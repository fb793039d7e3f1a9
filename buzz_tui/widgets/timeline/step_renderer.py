"""Render a step of an agent's turn: one line, which opens to its output or diff."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.style import Style
from rich.text import Text

from buzz_core.client.state.entries import StepLine
from buzz_core.diff_rows import HEADING, DiffRow, rows_of
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.tasks.activity import PlanItem, Step, StepKind, StepStatus
from buzz_core.text import counted, printable
from buzz_tui import clock
from buzz_tui.theme import palette
from buzz_tui.widgets.text.changes import counts, shorten_path
from buzz_tui.widgets.text.markdown import NO_BADGE, Markdown, without_colours, wrapped
from buzz_tui.widgets.text.task_words import cut, quoted, spread
from buzz_tui.widgets.timeline.steps import StepExpansion, running_time

_INDENT = "  "
_VERBS = {StepKind.READ: "Read ", StepKind.SEARCH: "Search ", StepKind.EDIT: "Edit "}
_RULE = re.compile(r"([-=_─━])\1{9,}")
_END_ROWS = 10
_MAX_ROWS = 1000
_SUMMARY_CHARACTERS = 30
_SLOW_SECONDS = 10


@dataclass(frozen=True)
class StepRenderer:
    line: StepLine
    opening: StepExpansion
    width: int

    def render(self, actor: Text) -> list[Text]:
        """`actor` is a column before it, for a thread in which several agents work."""
        first, *rest = replace(self, width=self.width - actor.cell_len)._lines() or [Text()]
        for row in (first, *rest):
            row.plain = row.plain.translate(NO_BADGE)
        return [Text.assemble(actor, first), *_indented(rest, " " * actor.cell_len)]

    def _lines(self) -> list[Text]:
        step, quiet, inner = self.line.steps[0], palette().quiet, self.width - len(_INDENT)
        if step.kind is StepKind.PLAN:
            return [row for item in step.plan for row in self._plan_item(item)]
        if step.kind is StepKind.NOTE:
            return self._note(step)
        if step.kind is StepKind.NARRATION:
            rows = Markdown(step.text.strip()).lines(inner)[:_MAX_ROWS]
            for row in rows:
                row.stylize(quiet)
            return _indented(rows)
        if self.opening is StepExpansion.CLOSED:
            return [self._headline()]
        nothing = "What it read is not kept." if step.kind is StepKind.READ else "No output."
        details = list(self._details(inner)) or [Text(nothing, quiet)]
        if (over := len(details) - _MAX_ROWS) > 0:
            half = _MAX_ROWS // 2
            details[half:-half] = [Text(f"⋯ {counted(over, 'more line')}", quiet)]
        return [self._headline(), *_indented(details)]

    def _note(self, step: Step) -> list[Text]:
        colors, is_open = palette(), self.opening is not StepExpansion.CLOSED
        mark = Text(("▾ " if is_open else "▸ ") if step.output else "· ", colors.quiet)
        style = colors.bad if step.status is StepStatus.FAILED else colors.quiet
        output = self._output(step, self.width - len(_INDENT)) if is_open else []
        return [*_hanging(mark, Text(printable(step.text), style), self.width), *_indented(output)]

    def _plan_item(self, item: PlanItem) -> list[Text]:
        colors, words = palette(), quoted(item.text, 400)
        if item.status is StepStatus.DONE:
            return _hanging(Text("✓ ", colors.good), Text(words, colors.quiet), self.width)
        if item.status is StepStatus.FAILED:
            return _hanging(Text("✗ ", colors.bad), Text(words), self.width)
        if item.status is StepStatus.RUNNING and self.line.running_as is not StepStatus.UNFINISHED:
            return _hanging(Text("◐ ", colors.link), Text(words, Style(bold=True)), self.width)
        return _hanging(Text("○ ", colors.quiet), Text(words), self.width)

    def _headline(self) -> Text:
        mark = "▸ " if self.opening is StepExpansion.CLOSED else "▾ "
        steps, result = self.line.steps, cut(self._result(), self.width // 2)
        room = self.width - len(mark) - (result.cell_len + 2 if result else 0)
        label = _label(steps[0], room) if len(steps) == 1 else _label_of_run(steps)
        return spread(Text.assemble((mark, palette().quiet), label), result, self.width)

    def _result(self) -> Text:
        colors, steps = palette(), self.line.steps
        if time := running_time(self.line):
            return Text(f"◐ {time}", colors.link)
        if any(step.status in (StepStatus.RUNNING, StepStatus.UNFINISHED) for step in steps):
            is_running = any(step.status is StepStatus.RUNNING for step in steps)
            is_waiting = is_running and self.line.running_as is StepStatus.PENDING
            return Text("waiting" if is_waiting else "unfinished", colors.quiet)
        if len(steps) > 1:
            return Text()
        step, summary = steps[0], quoted(steps[0].summary, _SUMMARY_CHARACTERS)
        seconds = step.milliseconds // 1000
        took = f"{clock.duration_label(seconds)}  " if seconds >= _SLOW_SECONDS else ""
        if step.status is StepStatus.FAILED:
            return Text.assemble((took, colors.quiet), (f"✗ {summary or 'failed'}", colors.bad))
        if step.added or step.removed:
            return counts(step.added, step.removed)
        if step.kind in _VERBS:
            return Text(summary, colors.quiet)
        return Text.assemble((took, colors.quiet), (f"✓ {summary}".strip(), colors.good))

    def _details(self, width: int) -> Iterator[Text]:
        colors, steps = palette(), self.line.steps
        if len(steps) > 1:
            for step in steps:
                summary = Text(quoted(step.summary, _SUMMARY_CHARACTERS), colors.quiet)
                room = width - summary.cell_len - 2
                yield spread(Text(_label(step, room), colors.quiet), summary, width)
            return
        step = steps[0]
        is_cut = step.text.strip() not in self._headline().plain
        if is_cut and self.opening is StepExpansion.WHOLE and len(step.changes) < 2:
            yield from wrapped(Text(printable(step.text.strip())), width)
        for change in step.changes:
            if len(step.changes) > 1:
                yield Text(shorten_path(change.path, width), colors.link)
            yield from _diff_lines(change, width)
        if not step.changes or step.status is StepStatus.FAILED:
            yield from self._output(step, width)

    def _output(self, step: Step, width: int) -> list[Text]:
        colors, text = palette(), without_colours(step.output).strip("\n").rstrip()
        text = "\n".join(_with_shorter_rules(line, width - 2) for line in text.split("\n"))
        rows = wrapped(Text(text), width - 2) if text else []
        if self.opening is StepExpansion.END and len(rows) > _END_ROWS + 1:
            above = counted(len(rows) - _END_ROWS, "line")
            rows = [Text(f"⋯ {above} above", colors.quiet), *rows[-_END_ROWS:]]
        bar = ("│ ", colors.bad if step.status is StepStatus.FAILED else colors.line)
        return [Text.assemble(bar, row) for row in rows]


def _with_shorter_rules(line: str, width: int) -> str:
    """Test runners draw rules for 80 columns or more, which would each take a second row."""
    rules = len(_RULE.findall(line)) if len(line) > width else 0
    if not rules:
        return line
    excess = math.ceil((len(line) - width) / rules)
    return _RULE.sub(lambda rule: rule[0][: max(len(rule[0]) - excess, 3)], line)


def _label(step: Step, room: int) -> str:
    verb = _VERBS.get(step.kind, "")
    if len(step.changes) > 1:
        return f"Edit {len(step.changes)} files"
    if step.changes and step.changes[0].new_text is not None:
        verb = "Create "
    if step.kind in (StepKind.READ, StepKind.EDIT):
        return verb + shorten_path(step.text, room - len(verb))
    first, _, more = step.text.strip().partition("\n")
    return verb + quoted(first, 400) + (" …" if more else "")


def _label_of_run(steps: Sequence[Step]) -> str:
    files = len({step.text for step in steps if step.kind is StepKind.READ})
    searches = sum(step.kind is StepKind.SEARCH for step in steps)
    if not files:
        return f"Searched {searches} times"
    times = "once" if searches == 1 else f"{searches} times"
    return f"Read {counted(files, 'file')}" + (f", searched {times}" if searches else "")


def _diff_lines(change: FileChange, width: int) -> list[Text]:
    from buzz_tui.widgets.text.hunks import DiffLines, ParsedDiff  # Late: it loads the lexers.

    added = "".join(f"+{line}\n" for line in (change.new_text or "").splitlines())
    rows: list[DiffRow] = []
    for row in rows_of(change.diff or f"@@ -0 +1\n{added}"):
        if row.is_code or (row.text and row.sign != HEADING):
            rows.append(row)
        elif row.sign == HEADING and rows:  # The line numbers say the rest.
            rows.append(DiffRow(HEADING, "⋯"))
    return DiffLines(ParsedDiff(change.path, rows), (), width)[:]


def _hanging(mark: Text, words: Text, width: int) -> list[Text]:
    first, *rest = wrapped(words, width - mark.cell_len)
    return [Text.assemble(mark, first), *_indented(rest)]


def _indented(rows: Sequence[Text], indent: str = _INDENT) -> list[Text]:
    return [Text.assemble(indent, row) for row in rows]
