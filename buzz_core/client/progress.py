"""How far each agent has got with a message, or why it will not answer."""

import time
from dataclasses import dataclass
from enum import Enum, auto

from buzz_core.client.conversation import Conversation
from buzz_core.client.entries import Post
from buzz_core.client.model import Model
from buzz_core.protocol.agents import WORKING, OwnerCommand
from buzz_core.protocol.messages import Message, Standing

CATCH_UP_SECONDS = 24 * 3600
"""How long an agent that was away still owes an answer."""


class State(Enum):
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


_BY_STANDING = {Standing.DELAYED: State.DELAYED, Standing.PAUSED: State.PAUSED}
_ENDINGS = {Standing.FAILED: State.FAILED, Standing.SPENT: State.SPENT}


@dataclass(frozen=True)
class Progress:
    agent: str
    state: State


def progress_of(model: Model, conversation: Conversation, post: Post) -> tuple[Progress, ...]:
    """Everyone sees work in hand. Only a message's author is told what is in its way."""
    message, marks = post.message, dict(post.marks)
    is_mine = message.author == model.me and time.time() - message.created_at < CATCH_UP_SECONDS
    keys = dict.fromkeys([*marks, *(message.mentions if is_mine and not post.letter else ())])
    agents = (key for key in keys if model.people[key].owner)
    states = ((key, _state(model, conversation, message, key, marks.get(key))) for key in agents)
    return tuple(Progress(key, state) for key, state in states if state)


def _state(
    model: Model, conversation: Conversation, message: Message, agent: str, mark: str | None
) -> State | None:
    said = conversation.said_after(message, agent)
    standing = said[-1].standing if said else None
    is_unanswered = all(each.is_notice for each in said)
    if model.people.is_deleted(agent):
        was_dropped = is_unanswered and not OwnerCommand.parse(message.text)
        return State.DELETED if was_dropped and (mark or not said) else None
    is_present = model.people.is_present(agent) or bool(model.offline_reason)
    if mark and is_present and agent in conversation.members:
        if mark != WORKING:
            return _BY_STANDING.get(standing, State.QUEUED) if standing else State.QUEUED
        asked = ((x.agent, x.thread_root) for x in model.pending_approvals())
        is_mine = model.people[agent].owner == model.me
        is_asking = (agent, message.root) in asked if is_mine else standing is Standing.ASKING
        return State.ASKING if is_asking else State.WORKING
    if standing in _ENDINGS and is_unanswered:
        is_open = not conversation.has_followed_up(said[-1], model.me)
        return _ENDINGS[standing] if is_open and message.author == model.me else None
    if OwnerCommand.parse(message.text):
        return None
    if said and not mark and standing is not Standing.REFUSED:
        return None
    obstacle = _obstacle(model, conversation, message.author, agent)
    return obstacle or (None if is_present or (said and not mark) else State.OFFLINE)


def _obstacle(model: Model, conversation: Conversation, author: str, agent: str) -> State | None:
    if agent not in conversation.members:
        return State.OUTSIDE
    gate, owner = model.people.gate_of(agent), model.people[agent].owner or ""
    if gate is None or author != model.me:
        return None
    if not gate.admits(author, owner):
        return State.CLOSED
    is_barred = conversation.is_direct and not gate.in_a_dm().admits(author, owner)
    return State.CHANNELS_ONLY if is_barred else None
