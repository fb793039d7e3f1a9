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


class ProgressState(Enum):
    QUEUED = auto()
    WORKING = auto()
    ASKING = auto()
    DELAYED = auto()
    PAUSED = auto()
    FAILED = auto()
    OVER_BUDGET = auto()
    DELETED = auto()
    OFFLINE = auto()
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
    if mark and is_present and agent in conversation.members:
        if mark != WORKING:
            return _WAITING.get(status, ProgressState.QUEUED)
        asked = ((x.agent, x.thread_root) for x in state.pending_approvals())
        is_mine = state.people[agent].owner == state.me
        is_asking = (agent, message.root) in asked if is_mine else status is RequestStatus.ASKING
        return ProgressState.ASKING if is_asking else ProgressState.WORKING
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
