"""A deploy request's `agent`, as Buzz's provider protocol defines it, and our additions."""

import msgspec

from buzz_core.nostr.event import HexId
from buzz_core.protocol.agents.gates import RespondTo


class LaunchSpec(msgspec.Struct):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    policy_env: dict[str, str] | None = None
    owner_pubkey: str | None = None


class DeployPayload(msgspec.Struct):
    relay_url: str
    private_key_nsec: str
    name: str | None = None
    auth_tag: str | None = None
    agent_command: str | None = None
    agent_args: list[str] | None = None
    system_prompt: str | None = None
    model: str | None = None
    provider: str | None = None
    idle_timeout_seconds: int | None = None
    turn_timeout_seconds: int | None = None
    max_turn_duration_seconds: int | None = None
    parallelism: int | None = None
    respond_to: RespondTo | None = None
    respond_to_allowlist: list[str] | None = None
    env_vars: dict[str, str] | None = None
    launch: LaunchSpec | None = None

    @property
    def resolved(self) -> LaunchSpec:
        """`launch` is optional in the protocol."""
        return self.launch or LaunchSpec(self.agent_command, self.agent_args, self.env_vars)


class PersonaPayload(msgspec.Struct, frozen=True):
    """The `persona` of a deploy request. It is our addition, for providers whose `info` has it."""

    pack: bytes
    """A zip with one persona, and its skills, MCP servers and hooks."""
    trust_commands: str = ""
    """The digest to which the owner agreed. The harness checks the pack against it."""
    read_only: bool = False


class PersonaSupport(msgspec.Struct, frozen=True):
    """The `persona` of a reply to `info`."""

    max_pack_bytes: int


class RemovalRequest(msgspec.Struct, frozen=True):
    """The `removal` of a remove request. It is our addition, for providers whose `info` has it."""

    pubkey: HexId
    erase: bool = False
    """Also delete what the agent has stored there. Its working folder stays."""
