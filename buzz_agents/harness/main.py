"""The `buzz-acp` command. Its flags are the fields of `AgentSettings`."""

import asyncio
import logging
import signal
import sys
from functools import partial
from typing import Any

import click
import msgspec
from click.core import ParameterSource
from msgspec.structs import replace

from buzz_agents.config.flags import options_for
from buzz_agents.config.settings import VARIABLE_PREFIX, AgentSettings
from buzz_agents.harness.acp.opening import list_models
from buzz_agents.harness.config import environment, resolve
from buzz_agents.harness.lifecycle import run_agent
from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import one_line


@click.group(
    invoke_without_command=True,
    context_settings={
        "auto_envvar_prefix": VARIABLE_PREFIX,
        "help_option_names": ["-h", "--help"],
        "show_default": True,
    },
)
@options_for(AgentSettings().flat())
@click.version_option(__version__, prog_name="buzz-acp")
@click.pass_context
def buzz_acp(context: click.Context, /, **flags: Any) -> None:
    """Run an agent: hand its mentions to an ACP runtime, which answers with `buzz`.

    Each flag also has a variable: BUZZ_ACP_IDLE_TIMEOUT for --idle-timeout.
    """
    settings = context.obj = AgentSettings.from_flat(flags)
    if context.invoked_subcommand:
        return
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if context.get_parameter_source("private_key_file") is ParameterSource.COMMANDLINE:
        if context.get_parameter_source("private_key") is ParameterSource.COMMANDLINE:
            raise InvalidInput("Give --private-key or --private-key-file, not both.")
        settings = replace(settings, private_key=None)  # A flag overrides a variable.
    if settings.persona_pack:
        # Late: it costs memory that most agents never need.
        from buzz_agents.harness.config.persona import PersonaConfig

        persona = PersonaConfig(settings.persona_pack, settings)
        config = persona.harness_config()
        run_agent(config, partial(persona.unpack, config))
    elif settings.persona_name:
        raise InvalidInput("--persona-name needs --persona-pack.")
    else:
        config = resolve.harness_config(settings)
        run_agent(config)


@buzz_acp.command()
@click.option("--agent-command", help="The ACP runtime.")
@click.option("--agent-args", help="Its arguments, separated by commas.")
@click.option("--json", "as_json", is_flag=True)
@click.pass_obj
def models(settings: AgentSettings, /, as_json: bool, **runtime: str | None) -> None:
    """List the models that a runtime offers."""
    given = {name: value for name, value in runtime.items() if value is not None}
    command = resolve.runtime_command(replace(settings, **given))
    names = asyncio.run(list_models(command, environment.inherited_variables()))
    if as_json:
        click.echo(msgspec.json.encode([{"id": id_, "name": name} for id_, name in names.items()]))
    else:
        lines = (one_line(f"{id_}: {name}") for id_, name in names.items())
        click.echo("\n".join(lines) or "This runtime offers no choice of model.")


def main() -> None:
    try:
        buzz_acp(prog_name="buzz-acp")
    except BuzzError as error:
        sys.exit(f"buzz-acp: {error}")
