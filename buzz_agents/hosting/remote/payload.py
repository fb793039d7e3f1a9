"""Build the `agent` of a deploy request, and refuse an agent that cannot be sent."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from buzz_agents.config.deploy_payload import DeployPayload, LaunchSpec
from buzz_agents.config.settings import AgentLimits
from buzz_agents.hosting import built_in
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_agents.hosting.remote import schema
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RESERVED = re.compile(r"(BUZZ_(?!AGENT_)|NOSTR_).*|BUZZ_AGENT_.*_(FILE|DIR)|PATH|HOME")


def check_command(command: Sequence[str]) -> None:
    if "/" in command[0]:
        raise InvalidInput(
            f"{one_line(command[0], 80)} is a path on this machine. Give the runtime's bare name, "
            "and install it on the other machine's PATH."
        )
    if not all(word and "," not in word for word in command):
        raise InvalidInput(
            "A remote runtime's argument cannot be empty or hold a comma. Wrap it in a script."
        )


def check_variables(names: Sequence[str]) -> None:
    for name in names:
        if not _VARIABLE.fullmatch(name):  # Not echoed: it may be NAME=secret.
            raise InvalidInput("Give only a variable's name. Its value is read at each launch.")
        if _RESERVED.fullmatch(name):
            raise InvalidInput(f"{name} cannot be passed on: the other machine has its own.")


def check(agent: AgentConfig, place: RemoteTarget) -> None:
    check_command(agent.command)
    check_variables(place.variables)
    schema.check_config(place.config)
    if "\0" in agent.job:
        raise InvalidInput("Its job holds a NUL character, which cannot be sent. Remove that.")


def secrets_of(place: RemoteTarget, access: ProviderAccess | None) -> dict[str, str]:
    secrets = {name: os.environ.get(name, "") for name in place.variables}
    for name, value in secrets.items():
        if not value:
            raise InvalidInput(f"{name} is not set here. Export it, or stop passing it on.")
        if value.encode(errors="replace").decode() != value:
            raise InvalidInput(f"{name} is not valid UTF-8. Set it again.")
    if access:
        secrets[access.provider.key_variable] = access.key
    return secrets


def build(
    agent: AgentConfig,
    keys: Keys,
    relay: RelayAddress,
    access: ProviderAccess | None,
    secrets: dict[str, str],
    instructions: str,
) -> DeployPayload:
    settings = replace(
        agent.settings(), system_prompt=agent.job, team_instructions=instructions, lazy_pool=True
    )
    # The harness there may be Buzz's, or another version of ours, with other defaults.
    policy = settings.as_variables(always=[*AgentLimits.__struct_fields__, "respond_to"])
    limits = agent.limits.buzz_fields()
    if access:
        policy |= built_in.variables(access.provider, access.address, agent.model)
    program, *arguments = agent.command
    return DeployPayload(
        name=agent.name,
        relay_url=relay.link,
        private_key_nsec=keys.nsec,
        auth_tag=agent.auth_tag,
        agent_command=program,
        agent_args=arguments,
        system_prompt=agent.job,
        model=settings.model,
        provider=agent.provider or None,
        parallelism=limits["parallelism"],
        idle_timeout_seconds=limits["idle_timeout_seconds"],
        turn_timeout_seconds=limits["idle_timeout_seconds"],
        max_turn_duration_seconds=limits["max_turn_duration_seconds"],
        respond_to=settings.respond_to,
        respond_to_allowlist=[*settings.respond_to_allowlist],
        env_vars=secrets,
        launch=LaunchSpec(program, arguments, secrets, policy, agent.owner),
    )
