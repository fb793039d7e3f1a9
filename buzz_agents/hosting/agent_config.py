"""What is kept of an agent whose key this machine holds."""

from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from buzz_agents.hosting.remote import relay_address
from buzz_agents.hosting.remote.records import RemoteTarget
from buzz_core.local.stores import Document
from buzz_core.nostr.event import HexId
from buzz_core.protocol.gates import Gate

SHARED_WARNING = "Others can give it work, at your cost, and learn what it can read."
BYPASS_WARNING = "It never asks: whoever it answers can run anything as you."
_LOCAL_MODEL_WARNING = "Its model's address is loopback, which there means that machine."
_PERSONA_WARNING = "Of its persona, only the job and the team's instructions travel."

RECORD, PERSONA_PACK, ROUTED_TEAM = "agent.json", "persona.zip", "team.json"
AGENT_KEY, PROVIDER_KEY = "agent.key", "provider.key"


class AgentLimits(msgspec.Struct, frozen=True):
    """Each is the harness's flag of the same name."""

    permission_mode: str = "default"
    agents: Annotated[int, msgspec.Meta(ge=1, le=32)] = 3
    max_agent_turns: Annotated[int, msgspec.Meta(ge=1)] = 20
    daily_turns: Annotated[int, msgspec.Meta(ge=0)] = 0
    daily_tokens: Annotated[int, msgspec.Meta(ge=0)] = 0
    daily_cost: Annotated[float, msgspec.Meta(ge=0, le=10**9)] = 0
    idle_timeout: Annotated[int, msgspec.Meta(ge=1)] = 900
    max_turn_duration: Annotated[int, msgspec.Meta(ge=1)] = 7200

    @property
    def never_asks(self) -> bool:
        return self.permission_mode == "bypass-permissions"


class AgentConfig(Document):
    key: HexId
    owner: HexId
    name: str
    job: str
    command: list[str]
    folder: str
    """Where the runtime works. A remote agent has none: its provider chooses."""
    auth_tag: str
    relay: str | None
    """`None` is the owner's own workspace, wherever that listens."""
    model: str = ""
    gate: Gate = Gate()
    limits: AgentLimits = AgentLimits()
    provider: str = ""
    """With `address`, for the built-in runtime. Its key is in a file of its own."""
    address: str = ""
    about: str = ""
    persona: str = ""
    """The slug of the persona that it was made from. Its folder then has a pack of that."""
    trusted: str = ""
    """The digest of that pack's commands, to which the owner agreed."""
    place: RemoteTarget | None = None
    """`None` is this machine."""

    def warnings(self) -> list[str]:
        applies = {
            SHARED_WARNING: self.gate.is_shared,
            BYPASS_WARNING: self.limits.never_asks,
            _LOCAL_MODEL_WARNING: self.place
            and relay_address.is_loopback(urlsplit(self.address).hostname or ""),
            _PERSONA_WARNING: self.place and self.persona,
        }
        return [warning for warning, holds in applies.items() if holds]
