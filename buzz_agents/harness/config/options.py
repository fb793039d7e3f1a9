"""From flags to `HarnessConfig`, refusing what cannot work."""

import dataclasses
import re
import shutil
from importlib import resources
from pathlib import Path
from typing import Any

from buzz_agents import shims
from buzz_agents.harness.config import rules
from buzz_agents.harness.config.settings import (
    Handling,
    HarnessConfig,
    McpServer,
    Permissions,
    Prompts,
)
from buzz_agents.small_files import text_of
from buzz_core.client.identity import Identity
from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.local import files, pins
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import parse_public_key
from buzz_core.personas.model import Persona
from buzz_core.protocol.gates import Gate, RespondTo
from buzz_core.protocol.usage import Spend
from buzz_core.text import one_line

Options = dict[str, Any]

_TAKE_NO_ACP_ARGUMENT = ("buzz-agent", "claude-agent-acp", "claude-code-acp", "codex-acp")
_HEARTBEAT = (
    "Nobody has called you; this is a regular check. Run `buzz feed get` to see what waits for "
    "you, and think of what you have promised. Do that, or else post nothing."
)


def settings_from(options: Options) -> HarnessConfig:
    keys = given_keys(options["private_key"], options["private_key_file"])
    if keys is None:
        raise InvalidKey("The agent has no key. Set BUZZ_PRIVATE_KEY_FILE or BUZZ_PRIVATE_KEY.")
    identity, named = Identity.with_auth_tag(keys, options["auth_tag"]), options["agent_owner"]
    workdir: Path = options["workdir"].absolute()
    if not workdir.is_dir():
        raise NotFound(f"Its folder {workdir} is not there. Create it, or change --workdir.")
    for name, least in (("heartbeat_interval", 10), ("turn_liveness_secs", 5)):
        if 0 < options[name] < least:
            raise InvalidInput(f"--{name.replace('_', '-')} is 0, or at least {least} seconds.")
    server = options["mcp_command"]
    is_config = options["subscribe"] == "config"
    worked_out = {
        "relay": pins.resolve(options["relay_url"], files.home()),
        "identity": identity,
        "owner": identity.attestation.owner
        if identity.attestation
        else named and parse_public_key(named),
        "state": files.agent_folder(keys.public, files.home()),
        "command": runtime_command(options),
        "mcp_servers": (McpServer(Path(server).stem, _installed(server, "--mcp-command")),)
        if server
        else (),
        "workdir": workdir,
        "gate": _gate(options),
        "route_team": _team(options["route_team"]) if options["route_team"] else None,
        "rules": tuple(_rules(options)),
        "channels": frozenset() if is_config else rules.channel_ids(_listed(options["channels"])),
        "prompts": _prompts(options),
        "handling": _handling(options),
        "permissions": _permissions(options["permission_mode"]),
        "budget": Spend(options["daily_turns"], options["daily_tokens"], options["daily_cost"]),
        "heartbeat_interval": min(options["heartbeat_interval"], 86400),
    }
    values = options | worked_out
    return HarnessConfig(
        **{
            field.name: values[field.name]
            for field in dataclasses.fields(HarnessConfig)
            if field.name in values
        }
    )


def runtime_command(options: Options) -> tuple[str, ...]:
    program, listed = options["agent_command"], options["agent_args"]
    arguments = listed.split(",") if listed else []
    if arguments == ["acp"] and Path(program).name in _TAKE_NO_ACP_ARGUMENT:
        arguments = []
    return (*_installed(program, "--agent-command"), *arguments, *options["agent_arg"])


def _team(path: Path) -> list[Persona]:
    from buzz_core.personas.routing import team  # Late: few agents are routers.

    return team.read(path)


def _installed(program: str, flag: str) -> tuple[str, ...]:
    """Our own programs need not be on PATH."""
    if program in shims.PROGRAMS:
        return shims.command_of(shims.PROGRAMS[program])
    if found := shutil.which(program):
        return (str(Path(found).absolute()),)
    raise NotFound(
        f"The program “{one_line(program)}” is not installed, or not on PATH. Install it, "
        f"or name another with {flag}."
    )


def _listed(text: str) -> list[str]:
    return [word for word in map(str.strip, text.split(",")) if word]


def _gate(options: Options) -> Gate:
    keys = frozenset(map(parse_public_key, _listed(options["respond_to_allowlist"])))
    gate = Gate(RespondTo(options["respond_to"]), keys)
    if gate.mode is RespondTo.ALLOWLIST and not keys:
        raise InvalidInput("--respond-to allowlist needs keys in --respond-to-allowlist.")
    return gate


def _rules(options: Options) -> list[rules.Rule]:
    if options["subscribe"] == "config":
        return rules.from_config(_read(options["config"]), options["config"])
    kinds = _listed(options["kinds"])
    if not all(re.fullmatch(r"[0-9]{1,5}", kind) and int(kind) < 2**16 for kind in kinds):
        raise InvalidInput("--kinds takes numbers separated by commas, like 9,45001.")
    everything = options["subscribe"] == "all" or options["no_mention_filter"]
    return rules.from_flags([*map(int, kinds)], _listed(options["keywords"]), everything=everything)


def _handling(options: Options) -> Handling:
    drops = options["dedup"] == "drop"
    handling = Handling(options["multiple_event_handling"] or ("queue" if drops else "steer"))
    if drops and handling is not Handling.QUEUE:
        raise InvalidInput("--dedup drop goes only with --multiple-event-handling queue.")
    return handling


def _permissions(written: str) -> Permissions:
    for mode in Permissions:
        if mode.replace("-", "") == written.strip().lower().replace("-", ""):
            return mode
    raise InvalidInput(f"--permission-mode is one of {', '.join(Permissions)}.")


def _prompts(options: Options) -> Prompts:
    if options["no_base_prompt"] and options["base_prompt_file"]:
        raise InvalidInput("Give --base-prompt-file or --no-base-prompt, not both.")
    built_in = resources.files(__package__).joinpath("base_prompt.md").read_text("utf-8").strip()
    base = _read(options["base_prompt_file"]) if options["base_prompt_file"] else built_in
    return Prompts(
        base="" if options["no_base_prompt"] else base,
        system=_text_or_file(options, "system_prompt"),
        team=options["team_instructions"].strip(),
        initial=options["initial_message"].strip(),
        heartbeat=_text_or_file(options, "heartbeat_prompt") or _HEARTBEAT,
    )


def _text_or_file(options: Options, name: str) -> str:
    text, path, flag = options[name], options[f"{name}_file"], f"--{name.replace('_', '-')}"
    if path and text is not None:
        raise InvalidInput(f"Give {flag} or {flag}-file, not both.")
    return _read(path) if path else text or ""


def _read(path: Path) -> str:
    return text_of(path, str(path)).strip()
