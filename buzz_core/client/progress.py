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
    OFFLINE = auto()
    OUTSIDE = auto()
    CLOSED = auto()


_BY_STANDING = {Standing.DELAYED: State.DELAYED, Standing.PAUSED: State.PAUSED}


@dataclass(frozen=True)
class Progress:
    agent: str
    state: State


def progress_of(model: Model, conversation: Conversation, post: Post) -> tuple[Progress, ...]:
    """Everyone sees work in hand. Only a message's author is told what is in its way."""
    message, marks = post.message, dict(post.marks)
    is_mine = message.author == model.me and time.time() - message.created_at < CATCH_UP_SECONDS
    keys = dict.fromkeys([*marks, *(message.mentions if is_mine and not post.letter else ())])
    agents = (key for key in keys if model.people[key].owner and not model.people.is_deleted(key))
    states = ((key, _state(model, conversation, message, key, marks.get(key))) for key in agents)
    return tuple(Progress(key, state) for key, state in states if state)


def _state(
    model: Model, conversation: Conversation, message: Message, agent: str, mark: str | None
) -> State | None:
    said = conversation.said_after(message, agent)
    standing = said[-1].standing if said else None
    is_present = model.people.is_present(agent) or bool(model.offline_reason)
    if mark and is_present and agent in conversation.members:
        if mark != WORKING:
            return _BY_STANDING.get(standing, State.QUEUED) if standing else State.QUEUED
        asked = ((x.agent, x.thread_root) for x in model.pending_approvals())
        return State.ASKING if (agent, message.root) in asked else State.WORKING
    if standing is Standing.FAILED and all(each.is_notice for each in said):
        return State.FAILED if message.author == model.me else None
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
    if gate and author == model.me:
        gate = gate.in_a_dm() if conversation.is_direct else gate
        return None if gate.admits(author, owner) else State.CLOSED
    return None
