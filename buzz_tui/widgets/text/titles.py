"""How a conversation or a member is named, wherever one is listed."""

from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.nostr import to_npub
from buzz_core.protocol.people.names import badge
from buzz_core.protocol.people.profiles import Profile
from buzz_tui.widgets.text import huddle_words


def heading(state: RelayState, conversation: Conversation) -> str:
    return f"{symbol(conversation)} {state.title_of(conversation)}"


def symbol(conversation: Conversation) -> str:
    if conversation.is_direct:
        return "@"
    if conversation.is_huddle_room:
        return huddle_words.SIGN
    if conversation.channel.is_private:
        return "◆"
    return "≡" if conversation.channel.is_forum else "#"


def fitted_name(state: RelayState, member: Profile, width: int) -> str:
    """Shorten a name that has a key mark, keeping the part of the key that tells it apart.

    Any other name is returned whole, for the caller to cut.
    """
    if not member.is_marked or cell_len(member.name) <= width:
        return member.name
    mark = badge(_short_key(state, member.key))
    name = Text(member.given_name)
    name.truncate(max(width - len(mark) - 1, 1), overflow="ellipsis")
    return f"{name.plain} {mark}"


def _short_key(state: RelayState, key: str) -> str:
    """Return four characters of an npub: the first four, unless someone else's has those too."""
    own = to_npub(key).removeprefix("npub1")
    # Five hex digits of a key are four characters of its npub.
    rivals = [x for x in state.people.records if x.startswith(key[:5]) and x != key]
    if not rivals:
        return own[:4]
    others = [to_npub(x).removeprefix("npub1") for x in rivals]
    parts = (slice(start, start + 4) for start in range(4, len(own), 4))
    distinct = (own[part] for part in parts if all(own[part] != x[part] for x in others))
    return f"…{next(distinct, own[-4:])}"


class AgentState(NamedTuple):
    glyph: str
    word: str
    color: str
    """A theme variable."""


def agent_state(state: RelayState, key: str, *, is_busy: bool = False) -> AgentState:
    if not state.people.is_present(key):
        return AgentState("○", "off", "$quiet")
    if any(x.agent == key for x in state.pending_approvals()):
        return AgentState("!", "asks", "$warning")
    places = ((x, x.typing()) for x in state.conversations.values())
    if is_busy or any(key in x and not state.waits_for_owner(c, key, x[key]) for c, x in places):
        return AgentState("◐", "busy", "$warning")
    return AgentState("●", "", "$success")


def agent_label(state: RelayState, member: Profile) -> str:
    """Name an agent's verified owner, unless that is me. A person gets no label."""
    if member.owner is None:
        return ""
    owner = state.people[member.owner]
    return badge("agent" if owner.key == state.me else f"agent of {owner.name}")


def badge_of(state: RelayState, member: Profile) -> str:
    """Few know their own key by sight, so a marked name of mine also says that it is me."""
    is_me = member.key == state.me and member.is_marked
    return badge("you") if is_me else agent_label(state, member)
