"""How a conversation or a member is named, wherever one is listed."""

from buzz_core.client.conversation import Conversation
from buzz_core.client.model import Model
from buzz_core.protocol.profiles import Profile


def heading(model: Model, conversation: Conversation) -> str:
    return f"{sigil(conversation)} {model.title_of(conversation)}"


def sigil(conversation: Conversation) -> str:
    if conversation.is_direct:
        return "@"
    if conversation.channel.is_private:
        return "◆"
    return "≡" if conversation.channel.is_forum else "#"


def agent_label(model: Model, member: Profile) -> str:
    """Name an agent's verified owner, unless that is me. A person gets no label."""
    if member.owner is None:
        return ""
    return "agent" if member.owner == model.me else f"agent of {model.people[member.owner].name}"
