"""The line under a message that says what an agent is doing about it."""

from rich.text import Text

from buzz_core.client.state.progress import AgentProgress, ProgressState
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.approvals import ApprovalKind
from buzz_tui.settings import key_of
from buzz_tui.theme import palette

_WORDS = {
    ProgressState.QUEUED: "has it queued",
    ProgressState.WORKING: "is working…",
    ProgressState.ASKING: "is waiting for {whom}",
    ProgressState.ANSWERED: "will go on when it starts",
    ProgressState.DELAYED: "is waiting out a limit",
    ProgressState.PAUSED: "has paused",
    ProgressState.FAILED: "failed",
    ProgressState.OVER_BUDGET: "has used its budget",
    ProgressState.DELETED: "was deleted",
    ProgressState.OFFLINE: "is offline",
    ProgressState.TIMED_OUT: "is timed out by a moderator, and answers afterwards",
    ProgressState.NOT_A_MEMBER: "is not in this channel",
    ProgressState.NOT_ALLOWED: "is closed to you",
    ProgressState.CHANNELS_ONLY: "answers you only in a channel",
}
_FOR_ITS_OWNER = {
    ProgressState.ASKING: "reviews",
    ProgressState.ANSWERED: "starts it",
    ProgressState.DELAYED: "tries now",
    ProgressState.PAUSED: "resumes it",
    ProgressState.OVER_BUDGET: "raises it",
    ProgressState.OFFLINE: "starts it",
}
_ASKING = {
    ApprovalKind.PLAN: ("has a plan for you", "reviews"),
    ApprovalKind.QUESTION: ("has a question for you", "answers"),
}
_FOR_ANYONE = {ProgressState.FAILED: "asks again", ProgressState.NOT_A_MEMBER: "adds it"}


def remedy_for(state: RelayState, progress: AgentProgress) -> str | None:
    owner = state.people[progress.agent].owner or ""
    if owner == state.me:
        return (_FOR_ANYONE | _FOR_ITS_OWNER).get(progress.state)
    if progress.state in (ProgressState.OFFLINE, ProgressState.NOT_ALLOWED):
        return f"asks {state.people[owner].name}"
    return _FOR_ANYONE.get(progress.state)


def remedy_hint(state: RelayState, progress: AgentProgress) -> Text:
    colors, remedy = palette(), remedy_for(state, progress)
    if not remedy:
        return Text()
    return Text.assemble((key_of("review"), colors.accent), (f" {remedy}", colors.quiet))


def progress_line(state: RelayState, progress: AgentProgress, thread_root: str) -> Text:
    colors, status = palette(), progress.state
    if status is ProgressState.QUEUED:
        glyph, style = "○", colors.quiet
    elif status is ProgressState.FAILED:
        glyph, style = "✗", colors.bad
    else:
        glyph = "◐" if status is ProgressState.WORKING else "!"
        style = colors.warning
    agent = state.people[progress.agent]
    # Only its owner can tell an approval from a question.
    whom = "your approval" if agent.owner == state.me else state.people[agent.owner or ""].name
    words, remedy = _WORDS[status].format(whom=whom), remedy_for(state, progress)
    if status is ProgressState.ASKING:
        asked = (x for x in state.pending_approvals() if x.thread_root == thread_root)
        kind = next((x.kind for x in asked if x.agent == agent.key), ApprovalKind.ACTION)
        words, remedy = _ASKING.get(kind, (words, remedy))
    line = Text(f"{glyph} {agent.name} {words}", style)
    if remedy:
        line.append_tokens([("  " + key_of("review"), colors.accent), (f" {remedy}", colors.quiet)])
    elif status is ProgressState.WORKING and agent.owner == state.me:
        line.append_tokens([("  " + key_of("cancel"), colors.accent), (" cancels", colors.quiet)])
    return line
