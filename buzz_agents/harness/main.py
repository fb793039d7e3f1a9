"""The `buzz-acp` command."""

import asyncio
import logging
import os
import signal
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import msgspec
from click.core import ParameterSource

from buzz_agents.harness.acp.sessions import list_models
from buzz_agents.harness.config import environment, options
from buzz_agents.harness.config.flags import all_flags
from buzz_agents.harness.lifecycle import run_agent
from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol import leases
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_agents.harness.config.persona import PersonaConfig


@click.group(
    invoke_without_command=True,
    context_settings={
        "auto_envvar_prefix": "BUZZ_ACP",
        "help_option_names": ["-h", "--help"],
        "show_default": True,
    },
)
@all_flags
@click.option(
    "--takeover-timeout",
    default=leases.TIMEOUT_SECONDS,
    type=click.FloatRange(leases.MIN_TIMEOUT_SECONDS, leases.MAX_TIMEOUT_SECONDS),
    help="Seconds that it may be silent before a standby with the same key takes over.",
)
@click.version_option(__version__, prog_name="buzz-acp")
@click.pass_context
def buzz_acp(context: click.Context, /, **flags: Any) -> None:
    """Run an agent: hand its mentions to an ACP runtime, which answers with `buzz`.

    Each flag also has a variable: BUZZ_ACP_IDLE_TIMEOUT for --idle-timeout.
    """
    context.obj = flags
    if context.invoked_subcommand:
        return
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if context.get_parameter_source("private_key_file") is ParameterSource.COMMANDLINE:
        if context.get_parameter_source("private_key") is ParameterSource.COMMANDLINE:
            raise InvalidInput("Give --private-key or --private-key-file, not both.")
        flags["private_key"] = None  # A flag beats a variable.
    casting = _casting(context, flags)
    settings = options.settings_from(flags)
    settings = casting.applied_to(settings) if casting else settings
    prepare = partial(casting.unpack, settings) if casting else None
    run_agent(settings, flags["takeover_timeout"], prepare)


@buzz_acp.command()
@click.option("--agent-command", help="The ACP runtime.")
@click.option("--agent-args", help="Its arguments, separated by commas.")
@click.option("--json", "as_json", is_flag=True)
@click.pass_obj
def models(flags: dict[str, Any], /, as_json: bool, **runtime: str | None) -> None:
    """List the models that a runtime offers."""
    given = {name: value for name, value in runtime.items() if value is not None}
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(environment.WITHHELD)}
    names = asyncio.run(list_models(options.runtime_command(flags | given), inherited))
    if as_json:
        click.echo(msgspec.json.encode([{"id": id_, "name": names[id_]} for id_ in names]))
    else:
        lines = (one_line(f"{id_}: {name}") for id_, name in names.items())
        click.echo("\n".join(lines) or "This runtime offers no choice of model.")


def _casting(context: click.Context, flags: dict[str, Any]) -> "PersonaConfig | None":
    if flags["persona_pack"] is None:
        if flags["persona_name"]:
            raise InvalidInput("--persona-name needs --persona-pack.")
        return None
    from buzz_agents.harness.config.persona import (
        PersonaConfig,  # Late: it costs memory that most never need.
    )

    casting = PersonaConfig(flags)
    if casting.command and context.get_parameter_source("agent_command") is ParameterSource.DEFAULT:
        flags["agent_command"] = casting.command
    return casting


def main() -> None:
    try:
        buzz_acp(prog_name="buzz-acp")
    except BuzzError as error:
        sys.exit(f"buzz-acp: {error}")
