"""An agent's live activity as lines: its plan, thoughts, tool calls, their output and diffs."""

from collections.abc import Iterable

from rich.style import Style
from rich.text import Text

from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.sync.agent_activity import UNFINISHED, ActivityKind, ActivityStep
from buzz_core.text import one_line, printable
from buzz_tui.theme import palette
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import code_lines, rule, wrapped

_OUTPUT_LINES, _DIFF_LINES = 6, 30
_STATUS_MARKS = {
    "completed": ("✓", "$success"),
    "failed": ("✗", "$error"),
    UNFINISHED: ("·", "$quiet"),
}


def activity_lines(state: RelayState, steps: Iterable[ActivityStep], width: int) -> list[Text]:
    return [line for step in steps for line in _lines(state, step, width)]


def _lines(state: RelayState, step: ActivityStep, width: int) -> list[Text]:
    colors = palette()
    if step.kind is ActivityKind.TURN:
        conversation = state.conversations.get(step.channel or "")
        where = titles.heading(state, conversation) if conversation else "elsewhere"
        return [rule(one_line(where, width - 6) if step.channel else "heartbeat", width)]
    if step.kind is not ActivityKind.TOOL:
        styles = {
            ActivityKind.THOUGHT: colors.quiet + Style(italic=True),
            ActivityKind.PLAN: colors.link,
            ActivityKind.ERROR: colors.bad,
        }
        return wrapped(Text(printable(step.text).strip(), styles.get(step.kind, Style())), width)
    mark, color = _STATUS_MARKS.get(step.status, ("◐", "$warning"))
    title = f"$ {step.command}" if step.command else step.text
    head = Text.assemble((f"{mark} ", colors.of_variable(color)), one_line(title, 2 * width))
    if step.status == UNFINISHED:
        head.append("  no result", colors.quiet)
    output = "\n".join(step.output.strip().splitlines()[-_OUTPUT_LINES:])
    diff = "\n".join(step.diff.splitlines()[:_DIFF_LINES])
    lines = wrapped(head, width)
    lines += code_lines(diff, "diff", width) if diff else []
    return lines + (code_lines(output, "", width) if output else [])
