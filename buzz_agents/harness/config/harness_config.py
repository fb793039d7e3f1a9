"""What a running harness knows of its settings, once keys, files and programs are resolved."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from buzz_agents.config.settings import AgentLimits, AgentSettings, Handling, Permissions
from buzz_agents.harness.config.rules import Rule
from buzz_core.client.identity import Identity
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.model import Persona
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.usage import Spend


@dataclass(frozen=True, kw_only=True)
class Prompts:
    base: str
    system: str
    team: str
    initial: str
    heartbeat: str


@dataclass(frozen=True)
class McpServer:
    name: str
    command: tuple[str, ...]
    variables: dict[str, str] | None = None
    """With `None`, the server acts as the agent and gets the agent's identity variables."""


class HarnessConfig(msgspec.Struct, frozen=True, kw_only=True):
    settings: AgentSettings
    """As they were given. Where a field below has resolved one, read that."""
    relay: RelayAddress
    identity: Identity
    owner: str | None
    state: Path
    """The agent's folder under BUZZ_HOME."""
    command: tuple[str, ...]
    model: str | None
    mcp_servers: tuple[McpServer, ...]
    workdir: Path
    gate: Gate
    rules: tuple[Rule, ...]
    channels: frozenset[str]
    """The only channels that it listens to. Empty means all that it is in."""
    prompts: Prompts
    handling: Handling
    route_team: list[Persona] | None

    # Only a persona sets these.
    variables: dict[str, str] = msgspec.field(default_factory=dict)
    joins: tuple[str, ...] = ()
    hooks: dict[str, Path] = msgspec.field(default_factory=dict)
    thread_replies: bool = True
    broadcast_replies: bool = False

    @property
    def limits(self) -> AgentLimits:
        return self.settings.limits

    @property
    def permissions(self) -> Permissions:
        return self.limits.permission_mode

    @property
    def budget(self) -> Spend:
        """For one day. Zero is no limit."""
        return Spend(self.limits.daily_turns, self.limits.daily_tokens, self.limits.daily_cost)

    @property
    def key_file(self) -> Path:
        return self.state / "agent.key"

    @property
    def lease_file(self) -> Path:
        return self.state / "lease"

    @property
    def sessions_folder(self) -> Path:
        """Where the built-in runtime saves its sessions."""
        return self.state / "sessions"
