"""Who asked for something that waits for my decision, and where."""

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.approvals import Approval
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import one_line
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.timeline.rows import gist

_GIST_CHARACTERS = 30


def of_approval(model: RelayState, approval: Approval) -> str:
    asker = f" by {member(model, approval.asked_by)}" if approval.asked_by else ""
    return f"Asked{asker} in {place(model, approval.channel, approval.thread_root)}"


def of_gate(model: RelayState, gate: WorkflowApproval) -> str:
    who = f" Set off by {member(model, gate.set_off_by)}." if gate.set_off_by else ""
    return f"In {place(model, gate.channel)}.{who}"


def member(model: RelayState, key: str) -> str:
    profile = model.people[key]
    return f"{profile.name} {titles.badge_of(model, profile)}".rstrip()


def place(model: RelayState, channel: str, thread_root: str | None = None) -> str:
    conversation = model.conversations.get(channel)
    where = titles.heading(model, conversation) if conversation else "a channel closed to you"
    if thread_root is None:
        return where
    root = conversation.post(thread_root) if conversation else None
    thread = f"“{one_line(gist(root.message), _GIST_CHARACTERS)}”" if root else thread_root[:8]
    return f"{where}, thread {thread}"
