"""What a running harness knows of its settings, once keys, files and programs are resolved."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from buzz_agents.checkouts.source.project import Project
from buzz_agents.config.settings import (
    DEFAULT_TASKS,
    AgentLimits,
    AgentSettings,
    Handling,
    Permissions,
    SandboxMode,
)
from buzz_agents.harness.config.rules import Rule
from buzz_agents.harness.guests import Guests
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.client.identity import Identity
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.model import Persona
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.agents.usage import Spend


@dataclass(frozen=True, kw_only=True)
class Prompts:
    base: str
    task: str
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
    project: Project | None
    """The repository that each thread gets a checkout of. With none it works in place."""
    gate: Gate
    rules: tuple[Rule, ...]
    channels: frozenset[str]
    """The only channels that it listens to. Empty means all that it is in."""
    prompts: Prompts
    handling: Handling
    route_team: list[Persona] | None
    support: SandboxSupport | None
    """Whether a sandbox can start here. It is not asked if the owner wants none."""
    permits: frozenset[Permit]
    """What the flags open in its sandbox."""

    # Only a persona sets these.
    variables: dict[str, str] = msgspec.field(default_factory=dict)
    joins: tuple[str, ...] = ()
    hooks: dict[str, Path] = msgspec.field(default_factory=dict)
    skills: tuple[Path, ...] = ()
    """Those that go in each sandbox's `HOME`, and not in the owner's folder."""
    thread_replies: bool = True
    broadcast_replies: bool = False

    @property
    def limits(self) -> AgentLimits:
        return self.settings.limits

    @property
    def turns_at_once(self) -> int:
        """In place it is one, since turns would change each other's files."""
        if self.project:
            return self.limits.agents or DEFAULT_TASKS
        is_as_upstream = self.limits.work_in is None and not self.has_thread_sessions
        return (self.limits.agents or 1) if is_as_upstream or self.route_team is not None else 1

    @property
    def has_thread_sessions(self) -> bool:
        return self.settings.session_policy == "thread" or self.project is not None

    @property
    def permissions(self) -> Permissions:
        mode = self.limits.permission_mode
        must_ask = self.lacks_sandbox or self.is_held_to_reading
        return Permissions.ASK if mode is Permissions.BYPASS and must_ask else mode

    @property
    def is_held_to_reading(self) -> bool:
        """Whether it is read-only with no sandbox to see to that, so its calls must be refused."""
        return self.settings.read_only and self.sandbox is None

    @property
    def never_asks(self) -> bool:
        return self.permissions is Permissions.BYPASS

    @property
    def sandbox(self) -> SandboxSupport | None:
        """The one that its commands run in."""
        return None if self.support is None or self.support.problem else self.support

    @property
    def lacks_sandbox(self) -> bool:
        """Whether it should have one, and none can start. It then asks for each action."""
        return self.limits.sandbox is SandboxMode.ON and self.sandbox is None

    @property
    def is_sandboxed(self) -> bool:
        return self.limits.sandbox is not SandboxMode.OFF and not self.lacks_sandbox

    @property
    def budget(self) -> Spend:
        """For one day. Zero is no limit."""
        return Spend(self.limits.daily_turns, self.limits.daily_tokens, self.limits.daily_cost)

    @property
    def key_file(self) -> Path:
        return self.state / "agent.key"

    @property
    def run_folder(self) -> Path:
        """Each running sandbox has a folder in it."""
        return self.state / "run"

    def sandbox_folder(self, guests: Guests) -> Path:
        """Nothing of the owner's turns is in a guest's, nor anything of another guest's."""
        return self.state / "guests" / guests.folder_name if guests else self.state

    def sessions_folder(self, guests: Guests) -> Path:
        """Where the built-in runtime saves its sessions."""
        return self.sandbox_folder(guests) / "sessions"

    def attachments(self, guests: Guests) -> Path:
        return self.state / "attachments" / (guests.folder_name if guests else "owner")
