"""What one harness is told at its start."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from buzz_agents.harness.config.rules import Rule
from buzz_core.client.identity import Identity
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.model import Persona
from buzz_core.protocol.gates import Gate
from buzz_core.protocol.usage import Spend


class Handling(StrEnum):
    """What a message does to a turn that is running in its channel."""

    STEER = "steer"
    QUEUE = "queue"
    INTERRUPT = "interrupt"
    OWNER_INTERRUPT = "owner-interrupt"


class Permissions(StrEnum):
    ASK = "default"
    ACCEPT_EDITS = "accept-edits"
    DONT_ASK = "dont-ask"
    PLAN = "plan"
    BYPASS = "bypass-permissions"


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
    """`None` is for a server that acts as the agent, and gets the variables for that."""


@dataclass(frozen=True, kw_only=True)
class HarnessConfig:
    """The fields from `agents` on are the flags of the same names."""

    relay: RelayAddress
    identity: Identity
    owner: str | None
    state: Path
    command: tuple[str, ...]
    mcp_servers: tuple[McpServer, ...]
    workdir: Path
    gate: Gate
    rules: tuple[Rule, ...]
    prompts: Prompts
    handling: Handling
    permissions: Permissions
    budget: Spend
    """For one day. Zero is no limit."""
    agents: int
    model: str | None
    effort_level: str | None
    session_title: str | None
    dedup: str
    channels: frozenset[str]
    idle_timeout: float
    max_turn_duration: float
    silence_notice: float
    approval_timeout: int
    heartbeat_interval: int
    context_message_limit: int
    max_turns_per_session: int
    max_agent_turns: int
    job_timeout: int
    route_team: list[Persona] | None
    retry_delay: float
    poll_interval: float
    turn_liveness_secs: int
    exit_after_inactivity: float
    idle_pool_sleep: float
    relay_observer: bool
    no_presence: bool
    no_typing: bool
    no_memory: bool
    no_ignore_self: bool
    no_final_text: bool

    # Only a persona sets these.
    variables: dict[str, str] = field(default_factory=dict)
    joins: tuple[str, ...] = ()
    hooks: dict[str, Path] = field(default_factory=dict)
    thread_replies: bool = True
    broadcast_replies: bool = False

    @property
    def key_file(self) -> Path:
        return self.state / "agent.key"
