"""From the agent in a deploy request to the harness's arguments and variables."""

import re
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from buzz_agents.config import runtimes
from buzz_agents.config.deploy_payload import DeployPayload, PersonaPayload
from buzz_agents.config.settings import VARIABLE_PREFIX, AgentSettings, SandboxMode, variable_of
from buzz_core.client.identity import Identity
from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import Keys, parse_public_key
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.secrets import is_secret
from buzz_core.protocol.agents.gates import RespondTo

KEY_FILE_VARIABLE = variable_of("private_key_file")
PACK_VARIABLE = variable_of("persona_pack")
PACK_FILE = "persona.zip"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,200}")
_MAX_VALUE_BYTES = 130_000  # Linux starts no program with a longer argument or variable.
_MIN_SECRET_LENGTH = 12
RESERVED = re.compile(
    r"(BUZZ|BUZZ_ACP|NOSTR)_(PRIVATE_KEY|PRIVATE_KEY_FILE|AUTH_TAG|RELAY_URL)"
    r"|BUZZ_ACP_(AGENT_(OWNER|COMMAND|ARGS?)|NO_PRESENCE|WORKDIR|SETUP_PAYLOAD)"
)
"""A request cannot set these: the identity, the runtime, the working folder and presence."""
_MACHINE_SPECIFIC = ("PATH", "HOME", "BUZZ_HOME", "CLAUDE_CODE_EXECUTABLE")
_PERSONA = ("persona_pack", "persona_name", "trust_commands", "without_commands", "no_join")
_GATE = ("respond_to", "respond_to_allowlist")


def name_of(key: str) -> str:
    """Return the name of an agent's service or Pod."""
    return f"buzz-agent-{key[:12]}"


@dataclass(frozen=True, repr=False)
class Launch:
    """All that a harness needs, checked. The key is in no argument or variable."""

    payload: DeployPayload
    persona: PersonaPayload | None
    """The provider stores its pack as a file, and sets `PACK_VARIABLE` to the path."""
    identity: Identity
    relay: RelayAddress
    runtime: str
    arguments: list[str]
    _variables: dict[str, str]

    @classmethod
    def of(cls, payload: DeployPayload, persona: PersonaPayload | None = None) -> Self:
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
        # Flags, since the variable can hold neither a comma nor an empty list. And a harness that
        # does not know --read-only refuses the flag, but would ignore the variable.
        arguments = AgentSettings(
            agent_command=runtime,
            agent_args="",
            agent_arg=tuple(payload.resolved.args or ()),
            read_only=bool(persona and persona.read_only),
        ).as_flags()
        settings = _settings(payload, relay, runtime)
        requested = _requested(payload)
        if persona:
            # It joins no channel by itself, since its owner has chosen them.
            settings = replace(settings, trust_commands=persona.trust_commands, no_join=True)
            for name in _PERSONA:
                requested.pop(variable_of(name), None)
        # Whoever sent a variable meant it for the runtime.
        passed = sorted(name for name in requested if not name.startswith(VARIABLE_PREFIX))
        settings = replace(settings, allow_variable=tuple(passed))
        variables = settings.as_variables(always=["relay_url", *_GATE]) | requested
        for argument in arguments:
            _check("An argument of the runtime", argument, keys)
        for name, value in variables.items():
            _check(f"The variable {name}", value, keys)
        return cls(payload, persona, identity, relay, runtime, arguments, variables)

    @property
    def name(self) -> str:
        return name_of(self.identity.key)

    @property
    def key_file_text(self) -> str:
        return f"{self.identity.keys.nsec}\n"

    def variables(self, inactivity_seconds: int, *, is_contained: bool = False) -> dict[str, str]:
        """With `is_contained`, the place where it runs counts as its sandbox."""
        idle_limit = AgentSettings(exit_after_inactivity=inactivity_seconds)
        variables = self._variables | idle_limit.as_variables(always=["exit_after_inactivity"])
        if is_contained and variables.get(variable_of("sandbox")) != SandboxMode.OFF:
            variables[variable_of("sandbox")] = SandboxMode.CONTAINER.value
        return variables


def secrets_in(payload: DeployPayload) -> list[str]:
    users = [*(payload.env_vars or {}).items(), *(payload.resolved.env or {}).items()]
    every = [*users, *(payload.resolved.policy_env or {}).items()]
    return [
        payload.private_key_nsec,
        payload.auth_tag or "",
        *(value for name, value in every if is_secret(name)),
        *(value for _, value in users if len(value) >= _MIN_SECRET_LENGTH),
    ]


def _settings(payload: DeployPayload, relay: RelayAddress, runtime: str) -> AgentSettings:
    owner = None if payload.auth_tag else payload.resolved.owner_pubkey
    if not (owner or payload.auth_tag):
        raise InvalidInput(
            "The agent has no owner, so nobody could stop it. Send auth_tag or launch.owner_pubkey."
        )
    known = runtimes.with_program(runtime)
    return AgentSettings(
        relay_url=relay.link,
        auth_tag=payload.auth_tag or None,
        agent_owner=owner and parse_public_key(owner),
        mcp_command=known.mcp_command if known else "",
        respond_to=payload.respond_to or RespondTo.OWNER_ONLY,
        respond_to_allowlist=tuple(map(parse_public_key, payload.respond_to_allowlist or ())),
        system_prompt=payload.system_prompt or None,
        model=payload.model or None,
        limits=AgentSettings().limits.with_buzz_fields(payload),
    )


def _requested(payload: DeployPayload) -> dict[str, str]:
    """Return the request's own variables. They override its fields, except the gate's."""
    given = (payload.resolved.policy_env or {}) | (payload.resolved.env or {})
    if not all(map(_NAME.fullmatch, given)):  # Not quoted, since it may be a whole NAME=secret.
        raise InvalidInput("A variable's name is not usable. Use only letters, digits and _.")
    dropped = (*_MACHINE_SPECIFIC, *map(variable_of, _GATE))
    return {x: given[x] for x in given if not RESERVED.fullmatch(x) and x not in dropped}


def _check(what: str, value: str, keys: Keys) -> None:
    if "\0" in value:
        raise InvalidInput(f"{what} holds a NUL character. Take it out.")
    if len(value.encode()) > _MAX_VALUE_BYTES:
        raise InvalidInput(f"{what} is over {_MAX_VALUE_BYTES:,} bytes. Shorten it.")
    if keys.secret_is_in(value):
        raise InvalidInput(f"{what} holds the agent's key, which goes only in a file. Take it out.")
