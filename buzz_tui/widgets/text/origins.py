"""Who asked for something that waits for my decision, and where."""

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import one_line
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import preview_of

_PREVIEW_CHARACTERS = 30


def wish_of(approval: Approval) -> str:
    """Return what follows the agent's name in a request's headline."""
    others = {ApprovalKind.PLAN: "has a plan for you", ApprovalKind.QUESTION: "has a question"}
    return others.get(approval.kind) or f"wants to {one_line(approval.title, 40)}"


def of_approval(state: RelayState, approval: Approval) -> str:
    asker = f" by {member(state, approval.asked_by)}" if approval.asked_by else ""
    return f"Asked{asker} in {place(state, approval.channel, approval.thread_root)}"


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
    root = conversation.post(thread_root) if conversation else None
    if root is None:
        return f"{where}, thread {thread_root[:8]}"
    return f"{where}, thread “{one_line(preview_of(root.message), _PREVIEW_CHARACTERS)}”"
