"""One line on my agent's session: its model, effort and mode, and how full its context is."""

from textual.content import Content

from buzz_core.protocol.agents.sessions import OptionKind, SessionState
from buzz_core.text import one_line

_NEARLY_FULL = 80
_MAX_NAME = 28


def session_line(name: str, state: SessionState, width: int, *, in_task: bool = False) -> Content:
    """What does not fit is left out whole, the least needed first."""
    model, effort, mode = (_chosen(state, kind) for kind in OptionKind)
    modes = state.options.get(OptionKind.MODE)
    is_planning = bool(modes and state.plan_mode and modes.current == state.plan_mode)
    if in_task and state.asks and not is_planning:
        mode = ""  # A name such as "Manual" promises approvals, which a task's sandbox answers.
    percent = round(100 * state.context_used / state.context_size) if state.context_size else None
    is_full = (percent or 0) >= _NEARLY_FULL
    # Each with its rank: the highest is the last to go.
    every = [
        (4, one_line(name, 20), "$quiet"),
        (2, model, "$quiet"),
        (0, effort, "$quiet"),
        (5, mode, "$accent") if is_planning else (1, mode, "$quiet"),
        (6, "does not ask" if state.asks is False else "", "$warning"),
        (3, "" if percent is None else f"context {percent}%", "$warning" if is_full else "$quiet"),
    ]
    parts = [part for part in every if part[1]]
    while len(parts) > 1:
        line = Content.styled(" · ", "$quiet").join(Content.styled(*x[1:]) for x in parts)
        if line.cell_length <= width:
            return line
        parts.remove(min(parts))
    return Content() if parts[0] is every[0] else Content.styled(*parts[0][1:])


def _chosen(state: SessionState, kind: OptionKind) -> str:
    """A default's name says nothing, but a short note on it names the model that it stands for."""
    if (option := state.options.get(kind)) is None:
        return ""
    name = option.current_name
    if name.casefold().startswith("default"):
        note = next((x.note for x in option.values if x.value == option.current), "")
        note = note.partition(" · ")[0]
        name = note if kind is OptionKind.MODEL and len(note) <= _MAX_NAME else ""
    return one_line(name, _MAX_NAME)
