"""`buzz --as-me agents`: your agents on this machine, with no window."""

import functools
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import click

from buzz_agents.cli import call, inputs
from buzz_agents.hosting import built_in, runtimes
from buzz_agents.hosting.agents import Agent, AgentHost, Limits
from buzz_agents.providers import PROVIDERS
from buzz_core.client.lookup import Lookup
from buzz_core.client.member import Member
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.files import home
from buzz_core.protocol.gates import Gate, RespondTo

_MODES = ("default", "accept-edits", "dont-ask", "plan", "bypass-permissions")
_DEFAULTS = Limits()


def _hosting(action: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    @functools.wraps(action)
    async def with_host(lookup: Lookup, **options: Any) -> object:
        caller = call.caller()
        if not caller.as_me:
            raise InvalidInput("Only an agent's owner can do this. Run `buzz --as-me agents …`.")
        async with Member.connect(lookup.bridge.relay, lookup.bridge.identity) as member:
            return await action(AgentHost(member, home(), not caller.relay), **options)

    return call.connected(with_host)


@click.command()
@click.option("--name", required=True)
@click.option("--job", required=True, help="What it is for; - reads standard input.")
@call.channel_option
@click.option("--runtime", help="built-in, claude, codex, goose or a command. Default: any found.")
@click.option("--folder", default=".", type=click.Path(path_type=Path), help="Where it works.")
@click.option("--model", default="")
@click.option("--provider", type=click.Choice(list(PROVIDERS)), help="For the built-in runtime.")
@click.option("--address", default="", metavar="URL", help="The provider's, if not its usual one.")
@click.option(
    "--api-key-file", type=call.PATH, help="Default: the provider's variable; - is stdin."
)
@click.option(
    "--respond-to", type=click.Choice(["owner-only", "allowlist", "anyone"]), default="owner-only"
)
@click.option("--allow", multiple=True, metavar="NAME", help="A name or key for the allowlist.")
@click.option("--permission-mode", type=click.Choice(_MODES), default=_DEFAULTS.permission_mode)
@click.option(
    "--agents", type=click.IntRange(1, 32), default=_DEFAULTS.agents, help="Channels at once."
)
@click.option("--max-agent-turns", type=click.IntRange(1), default=_DEFAULTS.max_agent_turns)
@click.option("--daily-turns", type=click.IntRange(0), default=0)
@click.option("--daily-tokens", type=click.IntRange(0), default=0)
@click.option("--daily-cost", type=click.FloatRange(0, 10**9), default=0, help="In US dollars.")
@click.option("--no-start", is_flag=True)
@_hosting
async def create(
    host: AgentHost,
    name: str,
    job: str,
    channel: str,
    runtime: str | None,
    folder: Path,
    model: str,
    provider: str | None,
    address: str,
    api_key_file: Path | None,
    respond_to: str,
    allow: tuple[str, ...],
    no_start: bool,
    **limits: Any,
) -> object:
    """Make an agent, add it to a channel and start it."""
    workspace = host.workspace
    conversation = workspace.conversations.get(await workspace.lookup.channel_id(channel))
    if conversation is None:
        raise NotFound("There is no such channel. `buzz --as-me channels list` shows them.")
    mode = RespondTo.ALLOWLIST if allow and respond_to == "owner-only" else RespondTo(respond_to)
    gate = Gate(mode, frozenset(map(workspace.people.find, allow)))
    command = runtimes.command_for(runtime or (built_in.NAME if provider else None))
    access = _access(command, provider, address, api_key_file, model)
    definition = (name, inputs.text_or_stdin(job), command, folder, conversation, access)
    agent = await host.create(*definition, model=model, gate=gate, limits=Limits(**limits))
    await (host.stop if no_start else host.start)(agent)
    return _row(host, agent)


@click.command("list")
@_hosting
async def list_(host: AgentHost) -> object:
    """List your agents on this machine."""
    return [_row(host, agent) for agent in host.all()]


@click.command()
@click.argument("name")
@_hosting
async def start(host: AgentHost, name: str) -> object:
    """Start an agent."""
    await host.start(agent := host.named(name))
    return _row(host, agent)


@click.command()
@click.argument("name")
@_hosting
async def stop(host: AgentHost, name: str) -> object:
    """Stop an agent until you start it again."""
    await host.stop(agent := host.named(name))
    return _row(host, agent)


@click.command()
@click.argument("name")
@click.option("--lines", type=click.IntRange(1), default=100)
@_hosting
async def logs(host: AgentHost, name: str, lines: int) -> object:
    """Print the end of an agent's log."""
    return host.log_tail(host.named(name), lines)


@click.command()
@click.argument("name")
@click.confirmation_option(prompt="Its key will be destroyed. Go on?")
@_hosting
async def delete(host: AgentHost, name: str) -> object:
    """Stop an agent, take it out of its channels and destroy its key."""
    await host.delete(agent := host.named(name))
    return {"name": agent.name, "pubkey": agent.key, "deleted": True}


COMMANDS = (create, list_, start, stop, logs, delete)


def _access(
    command: tuple[str, ...], provider: str | None, address: str, key_file: Path | None, model: str
) -> built_in.Access | None:
    if command != built_in.COMMAND:
        if provider or address or key_file:
            raise InvalidInput(
                "--provider, --address and --api-key-file are for --runtime built-in."
            )
        return None
    if not (provider and model.strip()):
        raise InvalidInput(
            "The built-in runtime needs --provider and --model. For another, give --runtime; "
            "`buzz-tui --doctor` says how to get one."
        )
    chosen, key = PROVIDERS[provider], inputs.file_or_stdin(key_file) if key_file else ""
    try:
        return built_in.access_to(chosen, address, key)
    except InvalidInput as problem:
        raise InvalidInput(f"{problem} The flags are --address and --api-key-file.") from None


def _row(host: AgentHost, agent: Agent) -> dict[str, object]:
    known = host.workspace.conversations.values()
    return {
        "name": agent.name,
        "pubkey": agent.key,
        "running": host.is_running(agent),
        "channels": [each.id for each in known if agent.key in each.members],
        "command": agent.command,
        "provider": agent.provider or None,
        "model": agent.model or None,
        "folder": agent.folder,
        "respond_to": agent.gate.mode,
        "limits": agent.limits,
        "warnings": agent.warnings(),
    }
