"""From the agent in a deploy request to the harness's arguments and variables."""

import re
from dataclasses import dataclass
from typing import Self

import msgspec

from buzz_agents.config import runtimes
from buzz_agents.config.settings import AgentSettings
from buzz_core.client.identity import Identity
from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import Keys, parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.secrets import is_secret
from buzz_core.protocol.agents.gates import RespondTo

KEY_FILE_VARIABLE = "BUZZ_PRIVATE_KEY_FILE"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,200}")
_MAX_VALUE_BYTES = 130_000  # Linux starts no program with a longer argument or variable.
_MIN_SECRET_LENGTH = 12
RESERVED = re.compile(
    r"(BUZZ|BUZZ_ACP|NOSTR)_(PRIVATE_KEY|PRIVATE_KEY_FILE|AUTH_TAG|RELAY_URL)"
    r"|BUZZ_ACP_(AGENT_(OWNER|COMMAND|ARGS?)|NO_PRESENCE|WORKDIR|SETUP_PAYLOAD)"
)
"""A request cannot set these: the identity, the runtime, the working folder and presence."""
_MACHINE_SPECIFIC = ("PATH", "HOME", "BUZZ_HOME", "CLAUDE_CODE_EXECUTABLE")


class ResolvedSettings(msgspec.Struct):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    policy_env: dict[str, str] | None = None
    owner_pubkey: str | None = None


class DeployPayload(msgspec.Struct):
    relay_url: str
    private_key_nsec: str
    auth_tag: str | None = None
    agent_command: str | None = None
    agent_args: list[str] | None = None
    system_prompt: str | None = None
    model: str | None = None
    provider: str | None = None
    idle_timeout_seconds: int | None = None
    max_turn_duration_seconds: int | None = None
    parallelism: int | None = None
    respond_to: RespondTo | None = None
    respond_to_allowlist: list[str] | None = None
    env_vars: dict[str, str] | None = None
    launch: ResolvedSettings | None = None

    @property
    def resolved(self) -> ResolvedSettings:
        """`launch` is optional in the protocol."""
        return self.launch or ResolvedSettings(self.agent_command, self.agent_args, self.env_vars)

    def secrets(self) -> list[str]:
        users = [*(self.env_vars or {}).items(), *(self.resolved.env or {}).items()]
        every = [*users, *(self.resolved.policy_env or {}).items()]
        return [
            self.private_key_nsec,
            self.auth_tag or "",
            *(value for name, value in every if is_secret(name)),
            *(value for _, value in users if len(value) >= _MIN_SECRET_LENGTH),
        ]


@dataclass(frozen=True, repr=False)
class Launch:
    """All that a harness needs, checked. The key is in no argument or variable."""

    payload: DeployPayload
    identity: Identity
    relay: RelayAddress
    runtime: str
    arguments: list[str]
    _variables: dict[str, str]

    @classmethod
    def of(cls, payload: DeployPayload) -> Self:
        try:
            keys = Keys.parse(payload.private_key_nsec)
        except InvalidKey as error:
            raise InvalidKey(f"The agent's private_key_nsec is not usable. {error}") from None
        identity = Identity.with_auth_tag(keys, payload.auth_tag)
        relay = RelayAddress.parse(payload.relay_url)
        runtime = payload.resolved.command
        if not runtime:
            raise InvalidInput("The agent has no runtime. Choose one.")
        if payload.provider == "relay-mesh":
            raise InvalidInput("Shared compute works only on its own desktop. Choose a provider.")
        # Flags, since the variable can hold neither a comma nor an empty list.
        arguments = AgentSettings(
            agent_command=runtime, agent_args="", agent_arg=tuple(payload.resolved.args or ())
        ).as_flags()
        variables = (
            _default_variables(payload, runtime)
            | _requested_variables(payload)
            | _forced_variables(payload, relay)
        )
        for argument in arguments:
            _check("An argument of the runtime", argument, keys)
        for name, value in variables.items():
            _check(f"The variable {name}", value, keys)
        return cls(payload, identity, relay, runtime, arguments, variables)

    @property
    def name(self) -> str:
        return f"buzz-agent-{self.identity.key[:12]}"

    @property
    def key_file_text(self) -> str:
        return f"{self.identity.keys.nsec}\n"

    def variables(self, inactivity_seconds: int) -> dict[str, str]:
        idle_limit = AgentSettings(exit_after_inactivity=inactivity_seconds)
        return self._variables | idle_limit.as_variables(always=["exit_after_inactivity"])


def _default_variables(payload: DeployPayload, runtime: str) -> dict[str, str]:
    known = runtimes.with_program(runtime)
    settings = AgentSettings(
        system_prompt=payload.system_prompt or None,
        model=payload.model or None,
        mcp_command=known.mcp_command if known else "",
    )
    return settings.with_buzz_fields(payload).as_variables()


def _requested_variables(payload: DeployPayload) -> dict[str, str]:
    given = (payload.resolved.policy_env or {}) | (payload.resolved.env or {})
    if not all(map(_NAME.fullmatch, given)):  # Not quoted, since it may be a whole NAME=secret.
        raise InvalidInput("A variable's name is not usable. Use only letters, digits and _.")
    return {
        name: value
        for name, value in given.items()
        if not RESERVED.fullmatch(name) and name not in _MACHINE_SPECIFIC
    }


def _forced_variables(payload: DeployPayload, relay: RelayAddress) -> dict[str, str]:
    owner = None
    if not payload.auth_tag:
        if not payload.resolved.owner_pubkey:
            raise InvalidInput(
                "The agent has no owner, so nobody could stop it. Send auth_tag or "
                "launch.owner_pubkey."
            )
        owner = parse_public_key(payload.resolved.owner_pubkey)
    settings = AgentSettings(
        relay_url=relay.link,
        auth_tag=payload.auth_tag or None,
        agent_owner=owner,
        respond_to=payload.respond_to or RespondTo.OWNER_ONLY,
        respond_to_allowlist=tuple(map(parse_public_key, payload.respond_to_allowlist or ())),
    )
    return settings.as_variables(always=["relay_url", "respond_to", "respond_to_allowlist"])


def _check(what: str, value: str, keys: Keys) -> None:
    if "\0" in value:
        raise InvalidInput(f"{what} holds a NUL character. Take it out.")
    if len(value.encode()) > _MAX_VALUE_BYTES:
        raise InvalidInput(f"{what} is over {_MAX_VALUE_BYTES:,} bytes. Shorten it.")
    if keys.secret_is_in(value):
        raise InvalidInput(f"{what} holds the agent's key, which goes only in a file. Take it out.")
