"""The `buzz-tui` command."""

import asyncio
import gc
import logging
import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.local import files
from buzz_core.text import counted


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--relay", metavar="URL", envvar="BUZZ_RELAY_URL", help="Join a relay, by URL or invite."
)
@click.option("--name", help="Your name, so that the first run asks nothing.")
@click.option("--channel", metavar="NAME", help="Open this channel.")
@click.option("--port", type=click.IntRange(1, 65535), help="Move your own relay to this port.")
@click.option("--import-key", metavar="FILE", help="Make the key in this file yours, and exit.")
@click.option("--demo", is_flag=True, help="Try a throwaway workspace with a scripted agent.")
@click.option("--doctor", is_flag=True, help="Check the terminal, key, relay and runtimes.")
@click.option("--stop", is_flag=True, help="Stop your own relay, agents and notifications.")
@click.option(
    "--autostart",
    type=click.Choice(["login", "boot", "off"], case_sensitive=False),
    help="Start your relay and agents then, and restart any that dies.",
)
@click.version_option(__version__, prog_name="buzz-tui")
def main(
    relay: str | None,
    name: str | None,
    channel: str | None,
    port: int | None,
    import_key: str | None,
    demo: bool,
    doctor: bool,
    stop: bool,
    autostart: str | None,
) -> None:
    """Open your workspace, where people and agents share channels."""
    # Anything logged to the terminal would tear the screen.
    logging.getLogger().addHandler(logging.NullHandler())
    gc.disable()  # Until the first frame: collecting would take a tenth of the start.
    from buzz_tui.context import Options

    options = Options(home=files.home(), relay=relay, name=name, channel=channel, port=port)
    try:
        # Each mode imports only what it needs.
        if stop:
            click.echo(_stop(options.home))
        elif autostart:
            click.echo(_set_autostart(options.home, autostart))
        elif import_key is not None:
            from buzz_tui import key_backup

            click.echo(key_backup.restore(options.home, key_backup.read_file(import_key)))
        elif doctor:
            from buzz_tui.startup.doctor import run_checks

            pinned = replace(options, relay=_with_pin(relay, options.home))
            sys.exit(asyncio.run(run_checks(pinned)))
        else:
            from buzz_tui.startup import run

            sys.exit(asyncio.run(run.run_demo(options) if demo else run.run(options)))
    except BuzzError as error:
        sys.exit(f"buzz-tui: {error}")


def _with_pin(url: str | None, home: Path) -> str | None:
    from buzz_core.local import pins

    with suppress(BuzzError):  # The doctor reports a bad URL itself.
        return url and pins.resolve(url, home).link
    return url


def _set_autostart(home: Path, when: str) -> str:
    from buzz_agents.hosting.own_relay import existing_own_keys
    from buzz_agents.watcher import autostart, control
    from buzz_tui import paths

    if when == "off":
        autostart.turn_off(home)
        control.resume(home)
        return "Nothing starts by itself now. What is running goes on until buzz-tui --stop."
    existing_own_keys(home)
    path = autostart.turn_on(home, at_boot=when == "boot")
    return (
        f"Your relay and agents now start at {when}, and start again if they die.\n"
        f"The service is {paths.display(path)}.\n"
        "It has your PATH, but no API key from this shell. To undo it: buzz-tui --autostart off"
    )


def _stop(home: Path) -> str:
    from buzz_agents.hosting.deployments import active_deployments
    from buzz_agents.hosting.local_agents import stop_all_agents
    from buzz_agents.hosting.own_relay import stop_own_relay
    from buzz_agents.watcher import control

    was_watching = control.stop(home)  # First, or it would start the others again.
    agents = stop_all_agents(home)
    stopped = [counted(agents, "agent")] if agents else []
    if stop_own_relay(home):
        stopped.insert(0, "the relay")
    if was_watching:
        stopped.append("the watcher")
    listed = " and ".join(filter(None, (", ".join(stopped[:-1]), *stopped[-1:])))
    lines = [f"Stopped {listed}." if stopped else "Nothing was running."]
    for each in active_deployments(home):
        cut_off = " It hears nothing until your relay is back." if each.is_on_own_relay else ""
        lines.append(
            f"{each.name} may be running on {each.provider}, and is left alone.{cut_off} "
            f"To stop it: buzz --as-me agents stop {shlex.quote(each.name)}"
        )
    return "\n".join(lines)
