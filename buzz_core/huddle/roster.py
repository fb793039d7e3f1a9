"""Who is in a huddle's room, and which of them are agents."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile


class Roster(NamedTuple):
    """Those who have left the call are in it too, since they can still read the room."""

    members: Sequence[Profile]
    agents: frozenset[str]

    @classmethod
    def of(cls, state: RelayState, room: str) -> Self:
        roles = state.conversations[room].members if room in state.conversations else {}
        members = [state.people[key] for key in roles]
        return cls(
            members, frozenset(x.key for x in members if x.owner or roles[x.key] is Role.BOT)
        )

    @property
    def people(self) -> set[str]:
        return {each.key for each in self.members} - self.agents
