"""From the agent in a deploy request to the harness's arguments and variables."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

import msgspec

from buzz_core.client.identity import Identity
from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import Keys, parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.secrets import is_secret
from buzz_core.protocol.gates import RespondTo

KEY_FILE_VARIABLE = "BUZZ_PRIVATE_KEY_FILE"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,200}")
_MAX_VALUE_BYTES = 130_000  # Linux starts no program with a longer argument or variable.
_LONG_ENOUGH_TO_HIDE = 12
RESERVED = re.compile(
    r"(BUZZ|BUZZ_ACP|NOSTR)_(PRIVATE_KEY|PRIVATE_KEY_FILE|AUTH_TAG|RELAY_URL)"
    r"|BUZZ_ACP_(AGENT_(OWNER|COMMAND|ARGS?)|NO_PRESENCE|WORKDIR|SETUP_PAYLOAD)"
)
"""Who the agent is, and that it shows itself, is never for a loose variable to say."""
_OF_THE_CALLERS_MACHINE = ("PATH", "HOME", "BUZZ_HOME", "CLAUDE_CODE_EXECUTABLE")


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
        """Older callers send no `launch`."""
        return self.launch or ResolvedSettings(self.agent_command, self.agent_args, self.env_vars)

    def secrets(self) -> list[str]:
        users = [*(self.env_vars or {}).items(), *(self.resolved.env or {}).items()]
        every = [*users, *(self.resolved.policy_env or {}).items()]
        return [
            self.private_key_nsec,
            self.auth_tag or "",
            *(value for name, value in every if is_secret(name)),
            *(value for _, value in users if len(value) >= _LONG_ENOUGH_TO_HIDE),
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
        relay, runtime = RelayAddress.parse(payload.relay_url), payload.resolved.command
        if not runtime:
            raise InvalidInput("The agent has no runtime. Choose one.")
        if payload.provider == "relay-mesh":
            raise InvalidInput("Shared compute works only on its own desktop. Choose a provider.")
        # Flags, since the variable can hold neither a comma nor an empty list.
        arguments = [f"--agent-command={runtime}", "--agent-args="]
        arguments += [f"--agent-arg={argument}" for argument in payload.resolved.args or ()]
        variables = _defaults(payload, runtime) | _given(payload) | _fixed(payload, relay)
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
        return self._variables | {"BUZZ_ACP_EXIT_AFTER_INACTIVITY": str(inactivity_seconds)}


def _defaults(payload: DeployPayload, runtime: str) -> dict[str, str]:
    is_built_in = PurePosixPath(runtime).name == "buzz-agent"
    values = {
        "BUZZ_ACP_SYSTEM_PROMPT": payload.system_prompt,
        "BUZZ_ACP_MODEL": payload.model,
        "BUZZ_ACP_IDLE_TIMEOUT": payload.idle_timeout_seconds,
        "BUZZ_ACP_MAX_TURN_DURATION": payload.max_turn_duration_seconds,
        "BUZZ_ACP_AGENTS": payload.parallelism,
        "BUZZ_ACP_MCP_COMMAND": "buzz-dev-mcp" if is_built_in else None,
    }
    return {name: str(value) for name, value in values.items() if value}


def _given(payload: DeployPayload) -> dict[str, str]:
    given = (payload.resolved.policy_env or {}) | (payload.resolved.env or {})
    if not all(map(_NAME.fullmatch, given)):  # Not quoted, since it may be a whole NAME=secret.
        raise InvalidInput("A variable's name is not usable. Use only letters, digits and _.")
    return {
        name: value
        for name, value in given.items()
        if not RESERVED.fullmatch(name) and name not in _OF_THE_CALLERS_MACHINE
    }


def _fixed(payload: DeployPayload, relay: RelayAddress) -> dict[str, str]:
    if payload.auth_tag:
        owner = {"BUZZ_AUTH_TAG": payload.auth_tag}
    elif named := payload.resolved.owner_pubkey:
        owner = {"BUZZ_ACP_AGENT_OWNER": parse_public_key(named)}
    else:
        raise InvalidInput(
            "The agent has no owner, so nobody could stop it. Send auth_tag or launch.owner_pubkey."
        )
    allowed = map(parse_public_key, payload.respond_to_allowlist or ())
    return owner | {
        "BUZZ_RELAY_URL": relay.link,
        "BUZZ_ACP_RESPOND_TO": (payload.respond_to or RespondTo.OWNER_ONLY).value,
        "BUZZ_ACP_RESPOND_TO_ALLOWLIST": ",".join(allowed),
    }


def _check(what: str, value: str, keys: Keys) -> None:
    if "\0" in value:
        raise InvalidInput(f"{what} holds a NUL character. Take it out.")
    if len(value.encode()) > _MAX_VALUE_BYTES:
        raise InvalidInput(f"{what} is over {_MAX_VALUE_BYTES:,} bytes. Shorten it.")
    if keys.secret_is_in(value):
        raise InvalidInput(f"{what} holds the agent's key, which goes only in a file. Take it out.")
