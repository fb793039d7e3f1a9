"""The line under a message that says what an agent is doing about it."""

from rich.text import Text

from buzz_core.client.model import Model
from buzz_core.client.progress import Progress, State
from buzz_tui.settings import key_of
from buzz_tui.theme import palette

_WORDS = {
    State.QUEUED: "has it queued",
    State.WORKING: "is working…",
    State.ASKING: "is waiting for {whose} approval",
    State.DELAYED: "is waiting out a limit",
    State.PAUSED: "has paused",
    State.FAILED: "failed",
    State.SPENT: "has used its budget",
    State.DELETED: "was deleted",
    State.OFFLINE: "is offline",
    State.OUTSIDE: "is not in this channel",
    State.CLOSED: "is closed to you",
    State.CHANNELS_ONLY: "answers you only in a channel",
}
_FOR_ITS_OWNER = {
    State.ASKING: "reviews",
    State.DELAYED: "tries now",
    State.PAUSED: "resumes it",
    State.SPENT: "raises it",
    State.OFFLINE: "starts it",
}
_FOR_ANYONE = {State.FAILED: "asks again", State.OUTSIDE: "adds it"}


def remedy_for(model: Model, progress: Progress) -> str | None:
    owner = model.people[progress.agent].owner or ""
    if owner == model.me:
        return (_FOR_ANYONE | _FOR_ITS_OWNER).get(progress.state)
    if progress.state in (State.OFFLINE, State.CLOSED):
        return f"asks {model.people[owner].name}"
    return _FOR_ANYONE.get(progress.state)


def progress_line(model: Model, progress: Progress) -> Text:
    colors, state = palette(), progress.state
    calm = {State.QUEUED: colors.quiet, State.FAILED: colors.bad}.get(state, colors.warning)
    glyph = {State.QUEUED: "○", State.WORKING: "◐", State.FAILED: "✗"}.get(state, "!")
    agent = model.people[progress.agent]
    whose = "your" if agent.owner == model.me else f"{model.people[agent.owner or ''].name}'s"
    line = Text(f"{glyph} {agent.name} {_WORDS[state].format(whose=whose)}", calm)
    if remedy := remedy_for(model, progress):
        line.append_tokens([("  " + key_of("review"), colors.accent), (f" {remedy}", colors.quiet)])
    elif state is State.WORKING and agent.owner == model.me:
        line.append_tokens([("  " + key_of("cancel"), colors.accent), (" cancels", colors.quiet)])
    return line
