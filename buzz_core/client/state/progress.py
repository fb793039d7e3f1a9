"""How far each agent has got with a message, or why it will not answer."""

import time
from enum import Enum, auto

import msgspec

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.directory import WORKING, OwnerCommand
from buzz_core.protocol.chat.messages import Message, RequestStatus

CATCH_UP_SECONDS = 24 * 3600
"""How long an agent that was away still owes an answer."""
_SHORT_LINES, _SHORT_CHARACTERS = 3, 240


class ProgressState(Enum):
    QUEUED = auto()
    WORKING = auto()
    ASKING = auto()
    ANSWERED = auto()
    """Its owner has answered, but it is offline."""
    DELAYED = auto()
    PAUSED = auto()
    FAILED = auto()
    OVER_BUDGET = auto()
    DELETED = auto()
    OFFLINE = auto()
    TIMED_OUT = auto()
    NOT_A_MEMBER = auto()
    NOT_ALLOWED = auto()
    CHANNELS_ONLY = auto()


_WAITING: dict[RequestStatus | None, ProgressState] = {
    RequestStatus.DELAYED: ProgressState.DELAYED,
    RequestStatus.PAUSED: ProgressState.PAUSED,
}
_ENDINGS = {
    RequestStatus.FAILED: ProgressState.FAILED,
    RequestStatus.SPENT: ProgressState.OVER_BUDGET,
}


class AgentProgress(msgspec.Struct, frozen=True):
    agent: str
    state: ProgressState


def short_answer_to(state: RelayState, post: Post) -> Message | None:
    """Return a thread's last reply, if it is an agent's and is short enough for the channel."""
    reply = post.last_reply
    if reply is None or reply.is_notice or reply.is_diff or reply.files or reply.broadcast:
        return None
    text = reply.text.strip()
    is_short = 0 < len(text) <= _SHORT_CHARACTERS and text.count("\n") < _SHORT_LINES
    return reply if is_short and state.people[reply.author].owner else None


def progress_of(
    state: RelayState, conversation: Conversation, post: Post
) -> tuple[AgentProgress, ...]:
    """Everyone sees work in progress. Only a message's author sees why it is blocked."""
    message = post.message
    marks = dict(post.agent_reactions)
    is_mine = message.author == state.me and time.time() - message.created_at < CATCH_UP_SECONDS
    keys = dict.fromkeys([*marks, *(message.mentions if is_mine and not post.outbox_entry else ())])
    agents = (key for key in keys if state.people[key].owner)
    found = ((key, _progress(state, conversation, message, key, marks.get(key))) for key in agents)
    return tuple(AgentProgress(key, progress) for key, progress in found if progress)


def _progress(
    state: RelayState, conversation: Conversation, message: Message, agent: str, mark: str | None
) -> ProgressState | None:
    said = conversation.messages_after(message, agent)
    status = said[-1].status if said else None
    is_unanswered = all(each.is_notice for each in said)
    if state.people.is_deleted(agent):
        was_dropped = is_unanswered and not OwnerCommand.parse(message.text)
        return ProgressState.DELETED if was_dropped and (mark or not said) else None
    is_present = state.people.is_present(agent) or bool(state.offline_reason)
    if agent in conversation.members and (mark or is_unanswered):
        waiting = _approval_progress(state, conversation, message, agent, is_present)
        if waiting and conversation.first_marked(message.root, agent) in (None, message.id):
            return waiting
    is_there = is_present and agent in conversation.members
    if is_there and agent in state.people.timed_out and (mark or not said):
        return None if OwnerCommand.parse(message.text) else ProgressState.TIMED_OUT
    if is_there and mark:
        queued = _WAITING.get(status, ProgressState.QUEUED)
        return ProgressState.WORKING if mark == WORKING else queued
    if status in _ENDINGS and is_unanswered:
        is_open = not conversation.has_followed_up(said[-1], state.me)
        return _ENDINGS[status] if is_open and message.author == state.me else None
    if OwnerCommand.parse(message.text):
        return None
    if said and not mark and status is not RequestStatus.REFUSED:
        return None
    if obstacle := _obstacle(state, conversation, message.author, agent):
        return obstacle
    return None if is_present or (said and not mark) else ProgressState.OFFLINE


def _approval_progress(
    state: RelayState, conversation: Conversation, message: Message, agent: str, is_present: bool
) -> ProgressState | None:
    """An approval outlasts the turn that asked for it, and the agent's process too."""
    is_mine = state.people[agent].owner == state.me
    is_inline = conversation.is_direct and message.thread is None and not is_mine
    if state.waits_for_owner(conversation, agent, None if is_inline else message.root):
        return ProgressState.ASKING
    answered = ((x.agent, x.thread_root) for x in state.approvals.open())
    return ProgressState.ANSWERED if not is_present and (agent, message.root) in answered else None


def _obstacle(
    state: RelayState, conversation: Conversation, author: str, agent: str
) -> ProgressState | None:
    if agent not in conversation.members:
        return ProgressState.NOT_A_MEMBER
    gate = state.people.gate_of(agent)
    owner = state.people[agent].owner or ""
    if gate is None or author != state.me:
        return None
    if not gate.admits(author, owner):
        return ProgressState.NOT_ALLOWED
    is_barred = conversation.is_direct and not gate.in_a_dm().admits(author, owner)
    return ProgressState.CHANNELS_ONLY if is_barred else None
