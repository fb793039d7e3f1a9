"""The `buzz-acp` command. Its flags are the fields of `AgentSettings`."""

import asyncio
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import msgspec
from click.core import ParameterSource
from msgspec.structs import replace

from buzz_agents.config.flags import options_for
from buzz_agents.config.runtimes import RUNTIMES
from buzz_agents.config.settings import VARIABLE_PREFIX, AgentSettings, SandboxMode
from buzz_agents.harness.acp.opening import list_models
from buzz_agents.harness.acp.sign_in import SignIn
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


def _runtime_subcommand(function: Callable[..., None]) -> click.Command:
    program = click.option("--agent-command", help="The ACP runtime.")
    arguments = click.option("--agent-args", help="Its arguments, separated by commas.")
    return buzz_acp.command()(program(arguments(click.pass_obj(function))))


def _command_of(settings: AgentSettings, runtime: dict[str, str | None]) -> tuple[str, ...]:
    given = {name: value for name, value in runtime.items() if value is not None}
    return resolve.runtime_command(replace(settings, **given))


@_runtime_subcommand
@click.option("--json", "as_json", is_flag=True)
def models(settings: AgentSettings, /, as_json: bool, **runtime: str | None) -> None:
    """List the models that a runtime offers."""
    command = _command_of(settings, runtime)
    names = asyncio.run(list_models(command, environment.inherited_variables()))
    if as_json:
        click.echo(msgspec.json.encode([{"id": id_, "name": name} for id_, name in names.items()]))
    else:
        lines = (one_line(f"{id_}: {name}") for id_, name in names.items())
        click.echo("\n".join(lines) or "This runtime offers no choice of model.")


@_runtime_subcommand
@click.option("--json", "as_json", is_flag=True)
def auth_methods(settings: AgentSettings, /, as_json: bool, **runtime: str | None) -> None:
    """List the ways to sign in to a runtime."""
    methods = SignIn.of(_command_of(settings, runtime), settings.workdir).methods
    if as_json:
        click.echo(json.dumps({"methods": [each.as_listed for each in methods]}, indent=2))
    else:
        lines = (f"{one_line(each.id)}\t{one_line(each.name)}" for each in methods)
        click.echo("\n".join(lines) or "No auth methods advertised.")


@_runtime_subcommand
@click.option("--method-id", help="One from auth-methods. Default: it asks.")
def authenticate(settings: AgentSettings, /, method_id: str | None, **runtime: str | None) -> None:
    """Sign in to a runtime. It stores the sign-in itself."""
    if settings.limits.sandbox is not SandboxMode.OFF:  # A sandbox reaches no keyring.
        for spec in RUNTIMES:
            os.environ.update(spec.needs.file_login_variables)
    sign_in = SignIn.of(_command_of(settings, runtime), settings.workdir)
    sign_in.follow(sign_in.choose(method_id))


def main() -> None:
    try:
        buzz_acp(prog_name="buzz-acp")
    except BuzzError as error:
        sys.exit(f"buzz-acp: {error}")
