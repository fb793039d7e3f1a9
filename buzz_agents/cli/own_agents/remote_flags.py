"""The flags that put an agent on another machine, and the providers that can."""

import asyncio
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from buzz_agents.cli.common import context
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_agents.hosting.remote import discovery, provider, schema
from buzz_core.errors import BuzzError, InvalidInput

options = context.stacked(
    click.option("--on", metavar="PROVIDER", help="Run it there; see `agents providers`."),
    click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="For the provider."
    ),
    click.option("--agent-relay", metavar="URL", help="The relay, as seen from there."),
    click.option(
        "--pass-env", multiple=True, metavar="NAME", help="Send it this variable of yours."
    ),
)


async def read(
    host: AgentHost, given: dict[str, Any], before: RemoteTarget | None = None
) -> RemoteTarget | None:
    """With the same provider as `before`, what is not given stays as it was."""
    if not given["on"]:
        if given["settings"] or given["agent_relay"] or given["pass_env"]:
            raise InvalidInput("--set, --agent-relay and --pass-env need --on PROVIDER.")
        return None
    if given["folder"]:
        raise InvalidInput(
            "--folder is on this machine, and is not sent. Leave it out: the provider chooses "
            "where the agent works, and it can clone what it needs."
        )
    if not all("=" in each for each in given["settings"]):
        raise InvalidInput("--set takes NAME=VALUE, like --set host=build.example.com.")
    kept = before if before and before.provider == given["on"] else RemoteTarget(given["on"])
    fields = (await provider.info_of(kept.provider)).fields
    typed = {x.name: schema.text_of(kept.config.get(x.name)) for x in fields}
    typed |= dict(each.split("=", 1) for each in given["settings"])
    try:
        config = schema.config_from(fields, typed)
    except InvalidInput as error:
        raise InvalidInput(
            f"{error} `buzz agents providers {kept.provider}` lists what --set takes."
        ) from None
    relay = kept.relay if given["agent_relay"] is None else given["agent_relay"]
    try:
        host.relay_for_remote_agents(relay)
    except InvalidInput as error:
        raise InvalidInput(f"{error} The flag for that is --agent-relay.") from None
    variables = tuple(filter(None, given["pass_env"] or kept.variables))
    return RemoteTarget(kept.provider, config, relay, variables)


def row_of(host: AgentHost, agent: AgentConfig) -> dict[str, object] | None:
    if (remote := host.remote(agent)) is None:
        return None
    last = remote.deployment
    return asdict(remote.place) | {"agent_id": (last and last.agent_id) or None}


@click.command()
@click.argument("name", required=False)
@context.local
async def providers(name: str | None) -> object:
    """List the providers that run agents on other machines, or the settings of one."""
    if name is None:
        return await asyncio.gather(*(_provider_row(*x) for x in discovery.installed().items()))
    return [
        {
            "name": each.name,
            "type": each.type,
            "required": each.is_required,
            "default": each.default,
            "options": list(each.options),
            "description": each.description,
        }
        for each in (await provider.info_of(name)).fields
    ]


async def _provider_row(name: str, paths: list[Path]) -> dict[str, object]:
    row = {"name": name, "path": str(paths[0]), "shadowed": [str(each) for each in paths[1:]]}
    try:
        info = await provider.info_of(name)
    except BuzzError as error:
        return {**row, "error": str(error)}
    about = {"version": info.version, "description": info.description}
    return {**row, **about, "carries_personas": info.persona is not None}
