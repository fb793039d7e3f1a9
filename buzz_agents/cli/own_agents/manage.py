"""`buzz --as-me agents`: your own agents, with no window."""

import asyncio
import functools
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict, replace

from buzz_agents.cli.common import context, inputs
from buzz_agents.cli.own_agents import remote_flags
from buzz_agents.config.flags import options_for
from buzz_agents.config.providers import PROVIDERS
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.config.settings import MAX_PROCESSES, AgentLimits, SandboxMode, WorkIn
from buzz_agents.hosting import built_in, launcher, runtime_commands, sign_in
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import CANNOT_BAN, AgentHost, UnreadableAgent
from buzz_agents.hosting.deployments import MayBeRunning
from buzz_agents.hosting.own_relay import existing_own_keys
from buzz_agents.sandbox import work_folders
from buzz_core.client.api.queries import Queries
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError, InvalidInput, NotFound
from buzz_core.local.files import home
from buzz_core.nostr.keys import parse_public_key
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.agents.gates import Gate, RespondTo

_LIMIT_DEFAULTS = {
    name: default
    for name, default in asdict(AgentLimits()).items()
    if name not in ("idle_timeout", "max_turn_duration", "work_in", "agents")
}
_RUNTIMES = ", ".join(["built-in", *(runtime.id for runtime in runtime_commands.KNOWN)])
_GATES = click.Choice(["owner-only", "allowlist", "anyone"])
_WORK_IN = click.Choice([each.value for each in WorkIn])
_at_once_option = click.option(
    "--tasks-at-once",
    "--agents",
    "at_once",
    type=click.IntRange(1, MAX_PROCESSES),
    help=f"More wait in a queue. A new agent has {AgentLimits().agents}.",
)

runtime_options = context.stacked(
    click.option("--runtime", help=f"{_RUNTIMES} or a command."),
    click.option("--folder", type=context.PATH, help="Where it works. Default: here."),
    click.option("--model", default=""),
    click.option("--provider", type=click.Choice(list(PROVIDERS)), help="For built-in."),
    click.option("--address", default="", metavar="URL", help="If not the provider's usual."),
    click.option("--api-key-file", type=context.PATH, help="Default: the provider's variable."),
    click.option("--respond-to", type=_GATES, default="owner-only"),
    click.option("--allow", multiple=True, metavar="MEMBER", help="For the allowlist."),
    click.option("--no-start", is_flag=True),
)


def pass_host(action: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    """Connect as the owner, and give the command an `AgentHost` as its first argument."""

    @functools.wraps(action)
    async def with_host(queries: Queries, **options: Any) -> object:
        caller = context.caller()
        if not caller.as_me:
            raise InvalidInput("Only an agent's owner can do this. Run `buzz --as-me agents …`.")
        async with LiveClient.connect(queries.http.relay, queries.http.identity) as client:
            return await action(AgentHost(client, home(), not caller.relay), **options)

    return context.connected(with_host)


def setup_from(
    host: AgentHost, options: dict[str, Any], runtime: str = "", provider: str = "", model: str = ""
) -> dict[str, Any]:
    """Read `runtime_options`. The flags override the other arguments, which come from a file."""
    named = options["runtime"] or (BUILT_IN.name if options["provider"] else None)
    if named:
        command = runtime_commands.command_for(named, is_remote=bool(options.get("on")))
    else:
        command = runtime_commands.named_or_default(runtime)
    provider = options["provider"] or provider
    model = options["model"] or (
        model if runtime_commands.takes_models_of(command, provider) else ""
    )
    allowed = frozenset(map(host.client.state.people.find, options["allow"]))
    mode = RespondTo(options["respond_to"])
    if allowed and mode is RespondTo.OWNER_ONLY:
        mode = RespondTo.ALLOWLIST
    gate = Gate(mode, allowed)
    access = _access(options, provider, model) if command == BUILT_IN.command else None
    if access is None and any(options[name] for name in ("provider", "address", "api_key_file")):
        raise InvalidInput("--provider, --address and --api-key-file are for --runtime built-in.")
    folder = (options["folder"] or work_folders.default(Path.cwd())).absolute()
    return {"command": command, "model": model, "access": access, "gate": gate, "folder": folder}


async def conversation_of(host: AgentHost, channel: str) -> Conversation:
    channel = await host.client.queries.channel_id(channel)
    if channel not in host.client.state.conversations:
        raise NotFound("There is no such channel. `buzz --as-me channels list` shows them.")
    return host.client.state.conversations[channel]


@click.command()
@click.option("--name", required=True)
@click.option("--job", required=True, help="What it is for; - reads standard input.")
@context.channel_option
@runtime_options
@remote_flags.options
@click.option(
    "--work-in",
    type=_WORK_IN,
    default=WorkIn.TASKS.value,
    help="A checkout for each thread, or its folder itself. Default: tasks, if the folder has git.",
)
@_at_once_option
@options_for(_LIMIT_DEFAULTS)
@pass_host
async def create(host: AgentHost, name: str, job: str, channel: str, **options: Any) -> object:
    """Make an agent, add it to a channel and start it."""
    limits = AgentLimits(**{flag: options[flag] for flag in _LIMIT_DEFAULTS})
    limits = _working_in(limits, options["work_in"], options["at_once"])
    conversation = await conversation_of(host, channel)
    job = inputs.text_or_stdin(job)
    place = await remote_flags.read(host, options)
    agent = await host.create(
        name, job, channel=conversation, limits=limits, place=place, **setup_from(host, options)
    )
    try:
        await (host.stop(agent) if options["no_start"] else host.start(agent))
    except BuzzError as error:
        raise BuzzError(
            f"{error} It was created: `agents start` tries again, and `agents move` changes where."
        ) from None
    return row_of(host, agent)


@click.command("list")
@pass_host
async def list_(host: AgentHost) -> object:
    """List the agents whose keys this machine holds. One that is unreadable has an `error`."""
    rows = [row_of(host, agent) for agent in host.all()]
    return rows + [_error_row(agent) for agent in host.unreadable()]


@click.command()
@click.argument("name")
@pass_host
async def start(host: AgentHost, name: str) -> object:
    """Start an agent. A remote one is deployed, which is harmless if it runs."""
    agent = host.named(name)
    await host.start(agent)
    return row_of(host, agent)


@click.command()
@click.argument("name")
@pass_host
async def stop(host: AgentHost, name: str) -> object:
    """Stop an agent until you start it again. A remote one is sent !shutdown."""
    agent = host.named(name)
    await host.stop(agent)
    return row_of(host, agent)


@click.command()
@click.argument("name")
@remote_flags.options
@click.option("--folder", type=context.PATH, help="Where it works, with no --on. Default: here.")
@click.option(
    "--force", is_flag=True, help="It is gone from where it was, though not seen to stop."
)
@pass_host
async def move(host: AgentHost, name: str, force: bool, **options: Any) -> object:
    """Choose where an agent runs next: --on a provider, or else on this machine."""
    agent = host.named(name)
    place = await remote_flags.read(host, options, agent.place)
    here = Path(agent.folder) if agent.folder else work_folders.default(Path.cwd())
    folder = (options["folder"] or here).absolute()
    try:
        left = await host.update(replace(agent, place=place, folder=str(folder)), is_gone=force)
    except MayBeRunning as error:
        raise InvalidInput(f"{error} If you know that it is gone, give --force.") from None
    return row_of(host, host.named(name)) | ({"warning": left} if left else {})


@click.command()
@click.argument("name")
@click.argument("mode", type=click.Choice([mode.value for mode in SandboxMode]))
@pass_host
async def sandbox(host: AgentHost, name: str, mode: str) -> object:
    """Turn an agent's sandbox on or off. One that runs here is restarted."""
    agent = host.named(name)
    await host.update(replace(agent, limits=replace(agent.limits, sandbox=SandboxMode(mode))))
    return row_of(host, host.named(name))


@click.command()
@click.argument("name")
@click.argument("where", type=_WORK_IN)
@_at_once_option
@pass_host
async def work_in(host: AgentHost, name: str, where: str, at_once: int | None) -> object:
    """Give an agent a checkout for each thread, or have it work in place. It is restarted."""
    agent = host.named(name)
    agent = replace(agent, limits=_working_in(agent.limits, where, at_once))
    if where == WorkIn.TASKS and not agent.has_tasks():
        raise InvalidInput(
            f"{agent.name}'s folder is in no git repository, so it can only work in place. "
            "Run `git init` there, or give another with `agents move --folder`."
        )
    await host.update(agent)
    return row_of(host, host.named(name))


@click.command()
@click.argument("name")
@click.option("--lines", type=click.IntRange(1), default=100)
@pass_host
async def logs(host: AgentHost, name: str, lines: int) -> object:
    """Print the end of an agent's log."""
    return host.log_tail(host.named(name), lines)


@click.command()
@click.argument("name")
@click.option("--method-id", help="One of its runtime's methods. Default: it asks.")
@pass_host
async def login(host: AgentHost, name: str, method_id: str | None) -> object:
    """Sign in to an agent's runtime. The agent needs no restart."""
    agent = host.named(name)
    folder = host.folder_of(agent.key)
    if agent.place:
        raise InvalidInput(" ".join(sign_in.remote_steps(agent, agent.place, folder, method_id)))
    process = await asyncio.create_subprocess_exec(
        *sign_in.command(agent, method_id),
        env=launcher.inherited_variables(),
        stdout=None if sys.stdout.isatty() else sys.stderr,  # A pipe gets only the result.
    )
    if await process.wait():
        raise BuzzError(f"{agent.name} was not signed in. The reason is above.")
    sign_in.note_success(folder)
    return row_of(host, agent)


@click.command()
@click.argument("name")
@click.confirmation_option(prompt="Its key will be destroyed. Go on?")
@pass_host
async def delete(host: AgentHost, name: str) -> object:
    """Stop an agent, take it out of its channels, and destroy and ban its key. Its tasks stay."""
    agent = host.named(name)
    done = await host.delete(agent)
    result = {"name": agent.name, "pubkey": agent.key, "deleted": True, "banned": done.is_banned}
    warning = f"{'' if done.is_banned else CANNOT_BAN} {done.left}".strip()
    return result | {"warning": warning} if warning else result


@click.command()
@click.argument("pubkey")
@context.local
async def attest(pubkey: str) -> object:
    """Print BUZZ_AUTH_TAG for a harness that you run yourself. It makes that key your agent."""
    context.require_as_me()
    return Attestation.issue(existing_own_keys(home()), parse_public_key(pubkey)).to_json()


COMMANDS = (
    *(create, list_, start, stop, move, sandbox, work_in, logs, login, delete, attest),
    remote_flags.providers,
)


def _working_in(limits: AgentLimits, where: str, at_once: int | None) -> AgentLimits:
    return replace(limits, work_in=WorkIn(where), agents=at_once or limits.agents)


def _access(options: dict[str, Any], provider: str, model: str) -> built_in.ProviderAccess:
    if not (provider in PROVIDERS and model.strip()):
        raise InvalidInput(
            "The built-in runtime needs --provider and --model. For another, give --runtime; "
            "`buzz-tui --doctor` says how to get one."
        )
    key = inputs.file_or_stdin(options["api_key_file"]) if options["api_key_file"] else ""
    try:
        return built_in.access_to(PROVIDERS[provider], options["address"], key)
    except InvalidInput as error:
        raise InvalidInput(f"{error} The flags are --address and --api-key-file.") from None


def row_of(host: AgentHost, agent: AgentConfig) -> dict[str, object]:
    known = host.client.state.conversations.values()
    return {
        "name": agent.name,
        "pubkey": agent.key,
        "running": host.is_running(agent),
        "channels": [each.id for each in known if agent.key in each.members],
        "command": agent.command,
        "provider": agent.provider or None,
        "model": agent.model or None,
        "folder": agent.folder or None,
        "works_in": WorkIn.TASKS if agent.has_tasks() else WorkIn.PLACE,
        "on": agent.place.provider if agent.place else None,
        "remote": remote_flags.row_of(host, agent),
        "respond_to": agent.gate.mode,
        "limits": agent.limits,
        "read_only": agent.read_only,
        "warnings": host.warnings(agent),
    }


def _error_row(agent: UnreadableAgent) -> dict[str, object]:
    running = agent.folder.process.is_running()
    return {"name": agent.name, "pubkey": agent.key, "running": running, "error": agent.cause}
