"""What a timeline needs to know of a step without drawing it."""

from enum import Enum, auto

from buzz_core.client.state.entries import EntryList, Post, StepLine
from buzz_core.protocol.tasks.activity import Step, StepKind, StepStatus
from buzz_tui import clock
from buzz_tui.widgets.text.markdown import without_colours

_PROSE = (StepKind.NARRATION, StepKind.PLAN, StepKind.NOTE)


class StepExpansion(Enum):
    CLOSED = auto()
    END = auto()
    """Only the end of its output shows."""
    WHOLE = auto()


def usual_opening(line: StepLine) -> StepExpansion:
    return StepExpansion.END if line.is_latest_failure else StepExpansion.CLOSED


def can_open(line: StepLine) -> bool:
    return line.steps[0].kind not in _PROSE or bool(line.steps[0].output)


def entry_with(entries: EntryList, agent: str, step: Step) -> Post | StepLine | None:
    """Narration that was also sent as a message shows only as that message."""
    for entry in entries:
        if isinstance(entry, StepLine) and entry.agent == agent:
            alike = (x for x in entry.steps if (x.at, x.kind) == (step.at, step.kind))
            if any(x.text.startswith(step.text) for x in alike):  # It may have grown since.
                return entry
    posts = (x for x in entries if isinstance(x, Post) and x.message.author == agent)
    same = (x for x in posts if x.message.text.strip() == step.text.strip())
    return min(same, key=lambda x: abs(1000 * x.order[0] - step.at), default=None)


def running_time(line: StepLine) -> str:
    """Empty unless it runs now."""
    running = (x for x in line.steps if x.status is StepStatus.RUNNING and x.kind not in _PROSE)
    step = next(running, None) if line.running_as is StepStatus.RUNNING else None
    return clock.since_label(step.at // 1000) if step else ""


def text_of(line: StepLine) -> str:
    """Return all that it holds, to be copied."""
    parts: list[str] = []
    for step in line.steps:
        parts += (step.text, *(item.text for item in step.plan), step.output)
        parts += (change.new_text or change.diff for change in step.changes)
    return without_colours("\n".join(filter(None, parts)))
