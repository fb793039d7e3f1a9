"""An agent's live activity as lines: its plan, thoughts, tool calls, their output and diffs."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from rich.style import Style
from rich.text import Text

from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.sync.agent_activity import UNFINISHED, ActivityKind, ActivityStep
from buzz_core.text import one_line, printable
from buzz_tui.screens.agents.short_paths import with_short_paths
from buzz_tui.theme import palette
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import Markdown, code_lines, rule, wrapped

_OUTPUT_LINES, _DIFF_LINES = 6, 30
_STATUS_MARKS = {
    "completed": ("✓", "$success"),
    "failed": ("✗", "$error"),
    UNFINISHED: ("·", "$quiet"),
}
_PROSE_TOOLS = ("think", "fetch", "switch_mode")
"""Their output is Markdown."""
_POST = re.compile(r"\bbuzz +(?:--format +\w+ +)?messages +send\s")
_POSTED_TEXT = re.compile(
    r"""(?<=--content[ =])(?:'([^']*)'|"((?:\\.|[^"\\])*)")|<<-? ?['"]?(\w+)['"]?\n(.*?)\n\3$""",
    re.DOTALL | re.MULTILINE,
)


def activity_lines(
    state: RelayState, steps: Iterable[ActivityStep], width: int, folder: str = ""
) -> list[Text]:
    """Each turn's steps stay together, also when turns run side by side."""
    by_turn: dict[str | None, list[Text]] = {}
    for step in steps:
        is_first = step.turn not in by_turn  # Its start may have come before the app opened.
        lines = by_turn.setdefault(step.turn, [])
        if step.kind is ActivityKind.TURN or (is_first and step.channel):
            lines.append(_heading(state, step.channel, width))
        if step.kind is not ActivityKind.TURN:
            lines += _lines(_shortened(step, folder), width)
    return [line for lines in by_turn.values() for line in lines]


def _heading(state: RelayState, channel: str | None, width: int) -> Text:
    conversation = state.conversations.get(channel or "")
    where = titles.heading(state, conversation) if conversation else "elsewhere"
    return rule(one_line(where, width - 6) if channel else "heartbeat", width)


def _shortened(step: ActivityStep, folder: str) -> ActivityStep:
    short = partial(with_short_paths, folder=folder)
    file, newline, changes = step.diff.partition("\n")
    return replace(
        step,
        text=short(step.text),
        path=short(step.path),
        command=short(step.command),
        output=short(step.output),
        diff=short(file) + newline + changes,
    )


def _lines(step: ActivityStep, width: int) -> list[Text]:
    colors = palette()
    if step.kind is ActivityKind.TOOL:
        return _tool_lines(step, width)
    if step.kind is ActivityKind.ERROR:
        return wrapped(Text(printable(step.text).strip(), colors.bad), width)
    styles = {
        ActivityKind.THOUGHT: colors.quiet + Style(italic=True),
        ActivityKind.PLAN: colors.link,
    }
    lines = Markdown(step.text.strip()).lines(width)
    for line in lines:
        line.stylize_before(styles.get(step.kind, Style()))
    return lines


def _tool_lines(step: ActivityStep, width: int) -> list[Text]:
    colors = palette()
    mark, color = _STATUS_MARKS.get(step.status, ("◐", "$warning"))
    command, posted = _without_posted_text(step.command)
    title = f"$ {command}" if command else Markdown(step.text).summary() or step.path
    title = one_line(title, 2 * width) or "A step that began earlier"
    head = Text.assemble((f"{mark} ", colors.of_variable(color)), title)
    if step.status == UNFINISHED:
        head.append("  no result", colors.quiet)
    lines = wrapped(head, width)
    lines += Markdown(posted).lines(width)[:_DIFF_LINES] if posted else []
    diff = "\n".join(step.diff.splitlines()[:_DIFF_LINES])
    lines += code_lines(diff, "diff", width) if diff else []
    if not (output := step.output.strip()):
        return lines
    if step.tool_kind in _PROSE_TOOLS:
        return lines + Markdown(output).lines(width)[-_OUTPUT_LINES:]
    return lines + code_lines("\n".join(output.splitlines()[-_OUTPUT_LINES:]), "", width)


def _without_posted_text(command: str) -> tuple[str, str]:
    """Take the message out of a command that posts one, to be drawn as a message."""
    post = _POST.search(command)
    if not (post and (text := _POSTED_TEXT.search(command, post.end()))):
        return command, ""
    return f"{command[: text.start()]}…{command[text.end() :]}", text[1] or text[2] or text[4] or ""
