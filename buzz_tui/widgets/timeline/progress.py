"""The line under a message that says what an agent is doing about it."""

from rich.text import Text

from buzz_core.client.state.progress import AgentProgress, ProgressState
from buzz_core.client.state.relay_state import RelayState
from buzz_tui.settings import key_of
from buzz_tui.theme import palette

_WORDS = {
    ProgressState.QUEUED: "has it queued",
    ProgressState.WORKING: "is working…",
    ProgressState.ASKING: "is waiting for {whose} approval",
    ProgressState.DELAYED: "is waiting out a limit",
    ProgressState.PAUSED: "has paused",
    ProgressState.FAILED: "failed",
    ProgressState.SPENT: "has used its budget",
    ProgressState.DELETED: "was deleted",
    ProgressState.OFFLINE: "is offline",
    ProgressState.OUTSIDE: "is not in this channel",
    ProgressState.CLOSED: "is closed to you",
    ProgressState.CHANNELS_ONLY: "answers you only in a channel",
}
_FOR_ITS_OWNER = {
    ProgressState.ASKING: "reviews",
    ProgressState.DELAYED: "tries now",
    ProgressState.PAUSED: "resumes it",
    ProgressState.SPENT: "raises it",
    ProgressState.OFFLINE: "starts it",
}
_FOR_ANYONE = {ProgressState.FAILED: "asks again", ProgressState.OUTSIDE: "adds it"}


def remedy_for(model: RelayState, progress: AgentProgress) -> str | None:
    owner = model.people[progress.agent].owner or ""
    if owner == model.me:
        return (_FOR_ANYONE | _FOR_ITS_OWNER).get(progress.state)
    if progress.state in (ProgressState.OFFLINE, ProgressState.CLOSED):
        return f"asks {model.people[owner].name}"
    return _FOR_ANYONE.get(progress.state)


def progress_line(model: RelayState, progress: AgentProgress) -> Text:
    colors, state = palette(), progress.state
    calm = {ProgressState.QUEUED: colors.quiet, ProgressState.FAILED: colors.bad}.get(
        state, colors.warning
    )
    glyph = {ProgressState.QUEUED: "○", ProgressState.WORKING: "◐", ProgressState.FAILED: "✗"}.get(
        state, "!"
    )
    agent = model.people[progress.agent]
    whose = "your" if agent.owner == model.me else f"{model.people[agent.owner or ''].name}'s"
    line = Text(f"{glyph} {agent.name} {_WORDS[state].format(whose=whose)}", calm)
    if remedy := remedy_for(model, progress):
        line.append_tokens([("  " + key_of("review"), colors.accent), (f" {remedy}", colors.quiet)])
    elif state is ProgressState.WORKING and agent.owner == model.me:
        line.append_tokens([("  " + key_of("cancel"), colors.accent), (" cancels", colors.quiet)])
    return line
