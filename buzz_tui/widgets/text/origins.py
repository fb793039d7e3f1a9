"""Who asked for something that waits for my decision, and where."""

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import one_line
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import NO_BADGE, preview_of

_PREVIEW_CHARACTERS = 30


def of_approval(state: RelayState, approval: Approval) -> str:
    # “Asked by Ada” over an agent's question would read as if it were hers.
    verb, link = ("Working", "for") if approval.kind is ApprovalKind.QUESTION else ("Asked", "by")
    asker = f" {link} {member(state, approval.asked_by)}" if approval.asked_by else ""
    return f"{verb}{asker} in {place(state, approval.channel, approval.thread_root)}"


def of_approval_in(state: RelayState, approval: Approval, channel: str, root: str | None) -> str:
    """Leave out what goes without saying in this channel, or in this thread of it."""
    if approval.channel != channel:
        return of_approval(state, approval)
    asking = {x.thread_root for x in state.pending_approvals() if x.channel == channel}
    is_mine = approval.asked_by == state.me
    if is_mine and ({root} if root else asking) == {approval.thread_root}:
        return ""
    asker = f" by {member(state, approval.asked_by)}" if approval.asked_by and not is_mine else ""
    thread = _quote(state, channel, approval.thread_root) or f"thread {approval.thread_root[:8]}"
    return f"Asked{asker} in {thread}"


def of_workflow_approval(state: RelayState, approval: WorkflowApproval) -> str:
    who = f" Set off by {member(state, approval.set_off_by)}." if approval.set_off_by else ""
    return f"In {place(state, approval.channel, approval.thread_root)}.{who}"


def member(state: RelayState, key: str) -> str:
    profile = state.people[key]
    return f"{profile.name} {titles.badge_of(state, profile)}".rstrip()


def place(state: RelayState, channel: str, thread_root: str | None = None) -> str:
    conversation = state.conversations.get(channel)
    where = titles.heading(state, conversation) if conversation else "a channel closed to you"
    if thread_root is None:
        return where
    return f"{where}, thread {_quote(state, channel, thread_root) or thread_root[:8]}"


def _quote(state: RelayState, channel: str, thread_root: str) -> str:
    conversation = state.conversations.get(channel)
    root = conversation.post(thread_root) if conversation else None
    of_tasks = (task.title for task in state.tasks.in_place(channel, thread_root))
    start = preview_of(root.message) if root else next(of_tasks, "").translate(NO_BADGE)
    return f"“{one_line(start, _PREVIEW_CHARACTERS)}”" if start else ""
