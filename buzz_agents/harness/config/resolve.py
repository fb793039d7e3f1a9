"""Turn `AgentSettings` into a `HarnessConfig`, and refuse settings that cannot work."""

import os
import re
import shutil
from importlib import resources
from pathlib import Path

from msgspec.structs import replace

from buzz_agents import shims
from buzz_agents.checkouts.source.project import Project, find_project
from buzz_agents.config import runtimes
from buzz_agents.config.settings import AgentSettings, Handling, SandboxMode, WorkIn
from buzz_agents.harness.config import rules
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer, Prompts
from buzz_agents.sandbox import read_only, work_folders
from buzz_agents.sandbox.hosts import Address
from buzz_agents.sandbox.support import probe
from buzz_agents.small_files import text_of
from buzz_core.client.identity import Identity
from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.local import files, pins
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import parse_public_key
from buzz_core.personas.model import Persona
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.text import one_line

_HEARTBEAT_PROMPT = (
    "Nobody has called you; this is a regular check. Run `buzz feed get` to see what waits for "
    "you, and think of what you have promised. Do that, or else post nothing."
)
_READ_ONLY_TASK = (
    "# Your task\n\nYour folder is a checkout of your owner's project, as it was when this "
    "conversation began. Files that git ignores, such as .env, are absent."
)


def harness_config(settings: AgentSettings) -> HarnessConfig:
    keys = given_keys(settings.private_key, settings.private_key_file)
    if keys is None:
        raise InvalidKey("The agent has no key. Set BUZZ_PRIVATE_KEY_FILE or BUZZ_PRIVATE_KEY.")
    identity = Identity.with_auth_tag(keys, settings.auth_tag)
    support = None if settings.limits.sandbox is SandboxMode.OFF else probe()
    has_sandbox = support is not None and not support.problem
    has_rules_file = settings.subscribe == "config"
    workdir = _workdir(settings, keys.public, has_sandbox)
    command = runtime_command(settings)
    if settings.read_only and not (has_sandbox or settings.route_team):
        read_only.check_without_sandbox(runtimes.BUILT_IN_MODULE in command, support)
    return HarnessConfig(
        settings=replace(settings.checked(), private_key=None),  # Only `identity` holds the key.
        relay=pins.resolve(settings.relay_url, files.home()),
        identity=identity,
        owner=_owner(identity, settings),
        state=files.agent_folder(keys.public, files.home()),
        command=command,
        model=settings.model,
        mcp_servers=_mcp_servers(settings),
        workdir=workdir,
        project=_project(settings, workdir),
        support=support,
        permits=_permits(settings),
        gate=_gate(settings),
        route_team=_team(settings.route_team) if settings.route_team else None,
        rules=tuple(_rules(settings)),
        channels=frozenset() if has_rules_file else rules.channel_ids(settings.channels),
        prompts=_prompts(settings, has_sandbox),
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


def _workdir(settings: AgentSettings, key: str, has_sandbox: bool) -> Path:
    workdir = settings.workdir.absolute()
    if not workdir.is_dir():
        raise NotFound(f"Its folder {workdir} is not there. Create it, or change --workdir.")
    if settings.workdir == Path() and work_folders.holds_a_home(workdir):
        return files.private_folder(work_folders.own_folder(f"buzz-agent-{key[:12]}"))
    if has_sandbox and not settings.route_team:
        work_folders.check_for_sandbox(workdir)
    return workdir


def _project(settings: AgentSettings, workdir: Path) -> Project | None:
    by_default = WorkIn.TASKS if settings.session_policy == "thread" else WorkIn.PLACE
    has_tasks = (settings.limits.work_in or by_default) is WorkIn.TASKS and not settings.route_team
    return find_project(workdir) if has_tasks else None


def _permits(settings: AgentSettings) -> frozenset[Permit]:
    for host in settings.allow_host:
        if (address := Address.parse(host)) is None or (address.is_local and not address.port):
            raise InvalidInput("--allow-host takes names like example.org or localhost:5432.")
    paths = {PermitKind.READ: settings.allow_read, PermitKind.WRITE: settings.allow_write}
    given = {
        PermitKind.HOST: settings.allow_host,
        PermitKind.VARIABLE: settings.allow_variable,
        PermitKind.PUSH: [""] * settings.allow_push,
        **{kind: [os.path.abspath(os.path.expanduser(x)) for x in paths[kind]] for kind in paths},  # noqa: PTH100, PTH111
    }
    return frozenset(Permit(kind, target) for kind in given for target in given[kind])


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
    allowed = [mode.lower() for mode in settings.allowed_respond_to]
    if not set(allowed) <= set(RespondTo):
        raise InvalidInput(f"--allowed-respond-to takes some of {', '.join(RespondTo)}.")
    if allowed and settings.respond_to not in allowed:
        raise InvalidInput(
            f"--respond-to {settings.respond_to} is not permitted here: --allowed-respond-to, or "
            f"BUZZ_ACP_ALLOWED_RESPOND_TO, allows only {', '.join(allowed)}. Choose one of those."
        )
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


def _prompts(settings: AgentSettings, has_sandbox: bool) -> Prompts:
    base = _base_prompt(settings)
    if base and has_sandbox:
        base += f"\n\n{_packaged('sandbox_prompt.md')}"
    task = _packaged("task_prompt.md") if base else ""
    if settings.read_only:  # Also with no base prompt, or the model would not know why it fails.
        how = "read_only_prompt.md" if has_sandbox else "read_only_unsandboxed_prompt.md"
        base, task = f"{base}\n\n{_packaged(how)}".strip(), task and _READ_ONLY_TASK
    system = _text_or_file(settings.system_prompt, settings.system_prompt_file, "--system-prompt")
    heartbeat = _text_or_file(
        settings.heartbeat_prompt, settings.heartbeat_prompt_file, "--heartbeat-prompt"
    )
    return Prompts(
        base=base,
        task=task,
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
    return _packaged("base_prompt.md")


def _packaged(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8").strip()


def _text_or_file(text: str | None, path: Path | None, flag: str) -> str:
    if path and text is not None:
        raise InvalidInput(f"Give {flag} or {flag}-file, not both.")
    return _read(path) if path else text or ""


def _read(path: Path) -> str:
    return text_of(path, str(path)).strip()
