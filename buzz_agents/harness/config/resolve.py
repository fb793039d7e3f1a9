"""Turn `AgentSettings` into a `HarnessConfig`, and refuse settings that cannot work."""

import re
import shutil
from importlib import resources
from pathlib import Path

from msgspec.structs import replace

from buzz_agents import shims
from buzz_agents.config import runtimes
from buzz_agents.config.settings import AgentSettings, Handling
from buzz_agents.harness.config import rules
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer, Prompts
from buzz_agents.small_files import text_of
from buzz_core.client.identity import Identity
from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.local import files, pins
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import parse_public_key
from buzz_core.personas.model import Persona
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.text import one_line

_HEARTBEAT_PROMPT = (
    "Nobody has called you; this is a regular check. Run `buzz feed get` to see what waits for "
    "you, and think of what you have promised. Do that, or else post nothing."
)


def harness_config(settings: AgentSettings) -> HarnessConfig:
    keys = given_keys(settings.private_key, settings.private_key_file)
    if keys is None:
        raise InvalidKey("The agent has no key. Set BUZZ_PRIVATE_KEY_FILE or BUZZ_PRIVATE_KEY.")
    identity = Identity.with_auth_tag(keys, settings.auth_tag)
    workdir = settings.workdir.absolute()
    if not workdir.is_dir():
        raise NotFound(f"Its folder {workdir} is not there. Create it, or change --workdir.")
    has_rules_file = settings.subscribe == "config"
    return HarnessConfig(
        settings=replace(settings.checked(), private_key=None),  # Only `identity` holds the key.
        relay=pins.resolve(settings.relay_url, files.home()),
        identity=identity,
        owner=_owner(identity, settings),
        state=files.agent_folder(keys.public, files.home()),
        command=runtime_command(settings),
        model=settings.model,
        mcp_servers=_mcp_servers(settings),
        workdir=workdir,
        gate=_gate(settings),
        route_team=_team(settings.route_team) if settings.route_team else None,
        rules=tuple(_rules(settings)),
        channels=frozenset() if has_rules_file else rules.channel_ids(settings.channels),
        prompts=_prompts(settings),
        handling=_handling(settings),
    )


def runtime_program(settings: AgentSettings) -> str:
    return runtimes.DEFAULT_PROGRAM if settings.agent_command is None else settings.agent_command


def runtime_command(settings: AgentSettings) -> tuple[str, ...]:
    program = runtime_program(settings)
    arguments = settings.agent_args.split(",") if settings.agent_args else []
    runtime = runtimes.with_program(program)
    if runtime and settings.agent_args == AgentSettings().agent_args:
        arguments = list(runtime.command[1:])
    return (*_installed(program, "--agent-command"), *arguments, *settings.agent_arg)


def _owner(identity: Identity, settings: AgentSettings) -> str | None:
    if identity.attestation:
        return identity.attestation.owner
    return parse_public_key(settings.agent_owner) if settings.agent_owner else None


def _mcp_servers(settings: AgentSettings) -> tuple[McpServer, ...]:
    program = settings.mcp_command
    if not program:
        return ()
    return (McpServer(Path(program).stem, _installed(program, "--mcp-command")),)


def _team(path: Path) -> list[Persona]:
    from buzz_core.personas.routing import team  # Late: few agents are routers.

    return team.read(path)


def _installed(program: str, flag: str) -> tuple[str, ...]:
    """Return the command that runs a program. Our own programs need not be on PATH."""
    if program in shims.PROGRAMS:
        return shims.command_of(shims.PROGRAMS[program])
    if found := shutil.which(program):
        return (str(Path(found).absolute()),)
    raise NotFound(
        f"The program “{one_line(program)}” is not installed, or not on PATH. Install it, "
        f"or name another with {flag}."
    )


def _gate(settings: AgentSettings) -> Gate:
    keys = frozenset(map(parse_public_key, settings.respond_to_allowlist))
    if settings.respond_to is RespondTo.ALLOWLIST and not keys:
        raise InvalidInput("--respond-to allowlist needs keys in --respond-to-allowlist.")
    return Gate(settings.respond_to, keys)


def _rules(settings: AgentSettings) -> list[rules.Rule]:
    if settings.subscribe == "config":
        return rules.from_config(_read(settings.config), settings.config)
    if not all(re.fullmatch(r"[0-9]{1,5}", kind) and int(kind) < 2**16 for kind in settings.kinds):
        raise InvalidInput("--kinds takes numbers separated by commas, like 9,45001.")
    kinds = [int(kind) for kind in settings.kinds]
    everything = settings.subscribe == "all" or settings.no_mention_filter
    return rules.from_flags(kinds, settings.keywords, everything=everything)


def _handling(settings: AgentSettings) -> Handling:
    if settings.dedup == "queue":
        return settings.multiple_event_handling or Handling.STEER
    if settings.multiple_event_handling not in (None, Handling.QUEUE):
        raise InvalidInput("--dedup drop goes only with --multiple-event-handling queue.")
    return Handling.QUEUE


def _prompts(settings: AgentSettings) -> Prompts:
    base = _base_prompt(settings)
    system = _text_or_file(settings.system_prompt, settings.system_prompt_file, "--system-prompt")
    heartbeat = _text_or_file(
        settings.heartbeat_prompt, settings.heartbeat_prompt_file, "--heartbeat-prompt"
    )
    return Prompts(
        base=base,
        system=system,
        team=settings.team_instructions.strip(),
        initial=settings.initial_message.strip(),
        heartbeat=heartbeat or _HEARTBEAT_PROMPT,
    )


def _base_prompt(settings: AgentSettings) -> str:
    if settings.no_base_prompt:
        if settings.base_prompt_file:
            raise InvalidInput("Give --base-prompt-file or --no-base-prompt, not both.")
        return ""
    if settings.base_prompt_file:
        return _read(settings.base_prompt_file)
    return resources.files(__package__).joinpath("base_prompt.md").read_text("utf-8").strip()


def _text_or_file(text: str | None, path: Path | None, flag: str) -> str:
    if path and text is not None:
        raise InvalidInput(f"Give {flag} or {flag}-file, not both.")
    return _read(path) if path else text or ""


def _read(path: Path) -> str:
    return text_of(path, str(path)).strip()
