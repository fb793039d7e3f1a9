"""`buzz --as-me agents import`, `export` and `serve`."""

import os
from pathlib import Path
from typing import Any

import click

from buzz_agents import shims
from buzz_agents.cli.common import context, output, persona_files
from buzz_agents.cli.own_agents import manage
from buzz_agents.hosting import from_persona
from buzz_agents.hosting.agents import AgentHost
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError
from buzz_core.personas import consent
from buzz_core.personas.model import Persona


@click.command("import")
@click.argument("path", type=context.PATH)
@persona_files.only_option
@click.option("--channel", multiple=True, help="Default: those that it subscribes to.")
@manage.runtime_options
@click.option("--trust-commands", metavar="DIGEST", help="Agree to the commands that it would run.")
@click.option("--without-commands", is_flag=True, help="Run it without them.")
@click.option("--with-memory", is_flag=True, help="Give it the memory that the file holds.")
@click.option(
    "--route-with-model/--route-without-model",
    default=None,
    help="Whether a router asks --model if it is unsure. Default: as before, or not.",
)
@manage.pass_host
async def import_(
    host: AgentHost,
    path: Path,
    only: str | None,
    channel: tuple[str, ...],
    trust_commands: str | None,
    without_commands: bool,
    with_memory: bool,
    route_with_model: bool | None,
    no_start: bool,
    **options: Any,
) -> object:
    """Run the agents of any file that `buzz personas show` reads."""
    bundle = persona_files.read_bundle(path, only)
    if not without_commands:
        for warning in from_persona.server_warnings(bundle):
            output.write_notice("warning", warning)
        runnable = from_persona.as_run_here(bundle)
        consent.check_agreed(runnable, trust_commands, "Or give --without-commands.")
    chosen = [await manage.conversation_of(host, each) for each in channel]
    for persona in bundle.personas:
        known = from_persona.find_agent(host, persona)
        host.check_name(persona.name, known.key if known else "")
    imported = []
    for persona in bundle.personas:
        choices = from_persona.ImportOptions(
            **manage.setup_from(host, options, persona.runtime, persona.provider, persona.model),
            channels=chosen or _subscribed(host, persona),
            allows_commands=not without_commands,
            keeps_memory=with_memory,
            route_with_model=route_with_model,
        )
        imported.append(await from_persona.import_persona(host, persona, bundle, choices))
    for warning in bundle.warnings + await from_persona.publish(host, bundle):
        output.write_notice("warning", warning)
    failures = []
    for agent in imported:
        try:
            await (host.stop(agent) if no_start else host.start(agent))
        except BuzzError as error:  # One that cannot start does not hold back the rest.
            failures.append(str(error))
    if failures:
        raise BuzzError(
            " ".join([*failures, "All were imported; `agents start NAME` tries again."])
        )
    return [manage.row_of(host, agent) for agent in imported]


@click.command()
@click.argument("name")
@persona_files.export_options
@manage.pass_host
async def export(host: AgentHost, name: str, **options: Any) -> object:
    """Write one of your agents in any format, with no key or other secret."""
    bundle = await from_persona.bundle_of(
        host, host.named(name), with_memory=options["memory"] != "none"
    )
    return persona_files.export_bundle(bundle, **options)


@click.command()
@click.argument("name")
@manage.pass_host
async def serve(host: AgentHost, name: str) -> object:
    """Run the MCP server for posts and jobs on standard input and output, as one of your agents."""
    same_id = [each for each in host.all() if each.persona == name]
    here = [each for each in same_id if Path.cwd().is_relative_to(each.folder)] or same_id
    agent = here[0] if len(here) == 1 else host.named(name)
    variables = {
        "BUZZ_RELAY_URL": host.client.relay.link,
        "BUZZ_PRIVATE_KEY_FILE": str(host.folder_of(agent.key).key_file),
        "BUZZ_AUTH_TAG": agent.auth_tag,
    }
    command = shims.command_of("buzz_agents.tools.posting")
    os.execve(command[0], command, {**os.environ, **variables})


COMMANDS = (import_, export, serve)


def _subscribed(host: AgentHost, persona: Persona) -> list[Conversation]:
    found = []
    for name in persona.subscribe or ():
        if (channel := host.client.state.named(name)) and host.client.state.is_member(channel):
            found.append(channel)
        else:
            output.write_notice(
                "warning",
                f"{persona.name} subscribes to #{name}, which you are not in, so it is not added.",
            )
    return found
