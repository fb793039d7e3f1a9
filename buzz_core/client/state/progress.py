"""How far each agent has got with a message, or why it will not answer."""

import time
from dataclasses import dataclass
from enum import Enum, auto

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents import WORKING, OwnerCommand
from buzz_core.protocol.messages import Message, RequestStatus

CATCH_UP_SECONDS = 24 * 3600
"""How long an agent that was away still owes an answer."""


class ProgressState(Enum):
    QUEUED = auto()
    WORKING = auto()
    ASKING = auto()
    DELAYED = auto()
    PAUSED = auto()
    FAILED = auto()
    SPENT = auto()
    DELETED = auto()
    OFFLINE = auto()
    OUTSIDE = auto()
    CLOSED = auto()
    CHANNELS_ONLY = auto()


_BY_STANDING = {
    RequestStatus.DELAYED: ProgressState.DELAYED,
    RequestStatus.PAUSED: ProgressState.PAUSED,
}
_ENDINGS = {RequestStatus.FAILED: ProgressState.FAILED, RequestStatus.SPENT: ProgressState.SPENT}


@dataclass(frozen=True)
class AgentProgress:
    agent: str
    state: ProgressState


def progress_of(
    model: RelayState, conversation: Conversation, post: Post
) -> tuple[AgentProgress, ...]:
    """Everyone sees work in hand. Only a message's author is told what is in its way."""
    message, marks = post.message, dict(post.marks)
    is_mine = message.author == model.me and time.time() - message.created_at < CATCH_UP_SECONDS
    keys = dict.fromkeys([*marks, *(message.mentions if is_mine and not post.outbox_entry else ())])
    agents = (key for key in keys if model.people[key].owner)
    states = ((key, _state(model, conversation, message, key, marks.get(key))) for key in agents)
    return tuple(AgentProgress(key, state) for key, state in states if state)


def _state(
    model: RelayState, conversation: Conversation, message: Message, agent: str, mark: str | None
) -> ProgressState | None:
    said = conversation.said_after(message, agent)
    standing = said[-1].standing if said else None
    is_unanswered = all(each.is_notice for each in said)
    if model.people.is_deleted(agent):
        was_dropped = is_unanswered and not OwnerCommand.parse(message.text)
        return ProgressState.DELETED if was_dropped and (mark or not said) else None
    is_present = model.people.is_present(agent) or bool(model.offline_reason)
    if mark and is_present and agent in conversation.members:
        if mark != WORKING:
            return (
                _BY_STANDING.get(standing, ProgressState.QUEUED)
                if standing
                else ProgressState.QUEUED
            )
        asked = ((x.agent, x.thread_root) for x in model.pending_approvals())
        is_mine = model.people[agent].owner == model.me
        is_asking = (agent, message.root) in asked if is_mine else standing is RequestStatus.ASKING
        return ProgressState.ASKING if is_asking else ProgressState.WORKING
    if standing in _ENDINGS and is_unanswered:
        is_open = not conversation.has_followed_up(said[-1], model.me)
        return _ENDINGS[standing] if is_open and message.author == model.me else None
    if OwnerCommand.parse(message.text):
        return None
    if said and not mark and standing is not RequestStatus.REFUSED:
        return None
    obstacle = _obstacle(model, conversation, message.author, agent)
    return obstacle or (None if is_present or (said and not mark) else ProgressState.OFFLINE)


def _obstacle(
    model: RelayState, conversation: Conversation, author: str, agent: str
) -> ProgressState | None:
    if agent not in conversation.members:
        return ProgressState.OUTSIDE
    gate, owner = model.people.gate_of(agent), model.people[agent].owner or ""
    if gate is None or author != model.me:
        return None
    if not gate.admits(author, owner):
        return ProgressState.CLOSED
    is_barred = conversation.is_direct and not gate.in_a_dm().admits(author, owner)
    return ProgressState.CHANNELS_ONLY if is_barred else None
