"""An agent as a provider is given it, and what of one cannot travel."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from buzz_agents.hosting import built_in
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_agents.hosting.remote import schema
from buzz_agents.hosting.remote.records import RemoteTarget
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_agents.hosting.agent_config import AgentConfig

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


def check(agent: "AgentConfig", place: RemoteTarget) -> None:
    check_command(agent.command)
    check_variables(place.variables)
    schema.check_config(place.config)
    if "\0" in agent.job:
        raise InvalidInput("Its job holds a NUL character, which cannot travel. Remove that.")


def team_instructions(name: str, pack_file: Path, team_file: Path) -> str:
    """Return all that a persona adds to its job, or refuse one that needs files here."""
    from buzz_core.personas.formats import pack  # Late: it loads YAML.

    bundle = pack.read(pack.open_(pack_file))
    needs = {
        "hooks": bundle.personas[0].hooks,
        "MCP servers": bundle.personas[0].mcp_servers,
        "skills": any(path.startswith("skills/") for path in bundle.files),
        "a team to route to": team_file.exists(),
    }
    if staying := [what for what, has in needs.items() if has]:
        raise InvalidInput(
            f"{name}'s persona has {' and '.join(staying)}, and no provider carries files. Run it "
            "here, or copy its pack over and run `buzz-acp --persona-pack` there."
        )
    return bundle.instructions


def secrets_of(place: RemoteTarget, access: ProviderAccess | None) -> dict[str, str]:
    if missing := [name for name in place.variables if not os.environ.get(name)]:
        raise InvalidInput(f"{missing[0]} is not set here. Export it, or stop passing it on.")
    passed = {name: os.environ[name] for name in place.variables}
    if unsendable := [
        x for x, text in passed.items() if text.encode(errors="replace").decode() != text
    ]:
        raise InvalidInput(f"{unsendable[0]} is not valid UTF-8. Set it again.")
    return passed | ({access.provider.key_variable: access.key} if access else {})


def of(
    agent: "AgentConfig",
    keys: Keys,
    relay: RelayAddress,
    access: ProviderAccess | None,
    secrets: dict[str, str],
    instructions: str,
) -> dict[str, object]:
    allowlist, limits = sorted(agent.gate.allowlist), agent.limits
    flags = asdict(limits) | {
        "system_prompt": agent.job,
        "team_instructions": instructions,
        "model": agent.model,
        "respond_to": agent.gate.mode,
        "respond_to_allowlist": ",".join(allowlist),
        "relay_observer": "true",
        "lazy_pool": "true",
        "mcp_command": built_in.TOOLS if access else "",
    }
    policy = {f"BUZZ_ACP_{name.upper()}": str(x) for name, x in flags.items() if x != ""}
    if access:
        policy |= built_in.variables(access.provider, access.address, agent.model)
    return {
        "name": agent.name,
        "relay_url": relay.link,
        "private_key_nsec": keys.nsec,
        "auth_tag": agent.auth_tag,
        "agent_command": agent.command[0],
        "agent_args": agent.command[1:],
        "system_prompt": agent.job,
        "model": agent.model or None,
        "provider": agent.provider or None,
        "turn_timeout_seconds": limits.idle_timeout,
        "idle_timeout_seconds": limits.idle_timeout,
        "max_turn_duration_seconds": limits.max_turn_duration,
        "parallelism": limits.agents,
        "respond_to": agent.gate.mode.value,
        "respond_to_allowlist": allowlist,
        "env_vars": secrets,
        "launch": {
            "command": agent.command[0],
            "args": agent.command[1:],
            "env": secrets,
            "policy_env": policy,
            "owner_pubkey": agent.owner,
        },
    }
