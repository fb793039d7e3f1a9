"""A hosted agent's `agent.json`, and the folder that holds it with the agent's keys and log."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec

from buzz_agents.config import runtimes
from buzz_agents.config.providers import PROVIDERS
from buzz_agents.config.settings import AgentLimits, AgentSettings, SandboxMode, WorkIn
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_agents.hosting.deployments import DEPLOYMENT_FILE, Deployment, RemoteTarget
from buzz_core.client.identity import Identity
from buzz_core.errors import BuzzError
from buzz_core.local import files
from buzz_core.local.keyfile import read_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.local.proxy import is_loopback
from buzz_core.local.stores import Document
from buzz_core.nostr.event import HexId
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.personas import ToolLimits
from buzz_core.text import printable

SHARED_WARNING = "Others can give it work, at your cost, and learn what it can read."
_BYPASS_WARNING = "It never asks: whoever it answers can run anything as you."
_SANDBOXED_BYPASS_WARNING = "It does not ask before it changes or deletes anything in its folder."
_NO_SANDBOX_WARNING = "Its sandbox is off: what it runs can read your keys and all your files."
_LOCAL_MODEL_WARNING = "Its model's address is loopback, which there means that machine."

_CONFIG_FILE = "agent.json"
_LOG_TAIL_BYTES = 2**20


class AgentConfig(Document):
    key: HexId
    owner: HexId
    name: str
    job: str
    command: Annotated[list[str], msgspec.Meta(min_length=1)]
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
    """Where it runs. `None` is this machine."""
    route_with_model: bool = False
    read_only: bool = False
    """Its persona's tools cannot write. A pack has no place for tools, so it is stored here."""
    tool_limits: ToolLimits | None = None
    """Those of its persona, for an export."""
    delegates_to: tuple[str, ...] = ()
    """From its persona, as `read_only` is."""

    def settings(self) -> AgentSettings:
        """Return the settings of its harness that are the same on any machine."""
        return AgentSettings(
            limits=self.limits,
            model=self.model or None,
            respond_to=self.gate.mode,
            respond_to_allowlist=tuple(sorted(self.gate.allowlist)),
            mcp_command=runtimes.BUILT_IN.mcp_command if self.provider in PROVIDERS else "",
            relay_observer=True,
            route_with_model=self.route_with_model,
            read_only=self.read_only,
            delegates_to=self.delegates_to,
        )

    def has_tasks(self) -> bool:
        """Whether each thread gets a checkout. Of a remote agent's folder we know nothing."""
        wants_tasks = self.limits.work_in is WorkIn.TASKS
        return wants_tasks and (bool(self.place) or is_in_git(Path(self.folder)))

    def warnings(self) -> list[str]:
        warnings = []
        if self.gate.is_shared:
            warnings.append(SHARED_WARNING)
        if warning := warning_for(self.limits):
            warnings.append(warning)
        if self.place and is_loopback(urlsplit(self.address).hostname or ""):
            warnings.append(_LOCAL_MODEL_WARNING)
        return warnings


def is_in_git(folder: Path) -> bool:
    from buzz_agents.checkouts.source.project import find_project  # Late: few callers ask.

    with suppress(BuzzError, OSError):  # Such as that git is not installed.
        return find_project(folder) is not None
    return False


def warning_for(limits: AgentLimits) -> str:
    if limits.sandbox is SandboxMode.OFF:
        return _BYPASS_WARNING if limits.never_asks else _NO_SANDBOX_WARNING
    return _SANDBOXED_BYPASS_WARNING if limits.never_asks else ""


@dataclass(frozen=True)
class AgentFolder:
    """The files of one agent whose key this machine holds."""

    path: Path

    @classmethod
    def of(cls, key: str, home: Path) -> Self:
        return cls(files.agent_folder(key, home))

    @classmethod
    def all_in(cls, home: Path) -> list[Self]:
        return [cls(file.parent) for file in sorted(home.glob(f"agents/*/{_CONFIG_FILE}"))]

    @property
    def process(self) -> ProcessLock:
        return ProcessLock(self.path)

    @property
    def key_file(self) -> Path:
        return self.path / "agent.key"

    @property
    def provider_key_file(self) -> Path:
        return self.path / "provider.key"

    @property
    def pack_file(self) -> Path:
        return self.path / "persona.zip"

    @property
    def team_file(self) -> Path:
        """Only a router has one."""
        return self.path / "team.json"

    @property
    def deployment_file(self) -> Path:
        return self.path / DEPLOYMENT_FILE

    def load(self) -> AgentConfig | None:
        return AgentConfig.load(self.path / _CONFIG_FILE)

    def save(self, agent: AgentConfig) -> None:
        agent.save(self.path / _CONFIG_FILE)

    def deployment(self) -> Deployment | None:
        return Deployment.load(self.deployment_file)

    def identity(self, agent: AgentConfig) -> Identity:
        return Identity.with_auth_tag(read_keys(self.key_file), agent.auth_tag)

    def provider_access(self, agent: AgentConfig) -> ProviderAccess | None:
        try:
            key = self.provider_key_file.read_text("utf-8-sig").strip()
            return ProviderAccess(PROVIDERS[agent.provider], agent.address, key)
        except (KeyError, OSError, UnicodeDecodeError):
            return None

    def log_tail(self, lines: int) -> str:
        """Include the run before, since people often restart an agent that went wrong."""
        text = ""
        for name in ("previous-log.txt", "log.txt"):
            with suppress(OSError), (self.path / name).open("rb") as log:
                log.seek(max(log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
                text += log.read().decode(errors="replace")
        return "\n".join(printable(text).splitlines()[-lines:])

    def log_once(self, line: str) -> None:
        """Add a line to the agent's log, unless the log ends with it already."""
        if self.log_tail(1) != line:
            with suppress(OSError):
                (self.path / "log.txt").touch(0o600)
                with (self.path / "log.txt").open("a", encoding="utf-8", errors="replace") as log:
                    log.write(f"{line}\n")
