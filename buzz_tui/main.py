"""The `buzz-tui` command."""

import asyncio
import logging
import signal
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import click

from buzz_agents.hosting.agents import stop_all_agents
from buzz_agents.hosting.own import stop_own_relay
from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.local import files
from buzz_core.text import counted
from buzz_tui.app import BuzzApp
from buzz_tui.context import Context, Options, open_context
from buzz_tui.demo import open_demo


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--relay", metavar="URL", envvar="BUZZ_RELAY_URL", help="Join a relay, by URL or invite."
)
@click.option("--name", help="Your name, so that the first run asks nothing.")
@click.option("--channel", metavar="NAME", help="Open this channel.")
@click.option("--port", type=click.IntRange(1, 65535), help="Move your own relay to this port.")
@click.option("--demo", is_flag=True, help="Try a throwaway workspace with a scripted agent.")
@click.option("--stop", is_flag=True, help="Stop your own relay and agents.")
@click.version_option(__version__, prog_name="buzz-tui")
def main(
    relay: str | None,
    name: str | None,
    channel: str | None,
    port: int | None,
    demo: bool,
    stop: bool,
) -> None:
    """Open your workspace, where people and agents share channels."""
    # Anything logged to the terminal would tear the screen.
    logging.getLogger().addHandler(logging.NullHandler())
    options = Options(home=files.home(), relay=relay, name=name, channel=channel, port=port)
    try:
        if stop:
            click.echo(_stop(options.home))
        else:
            opening = open_demo(options) if demo else open_context(options)
            sys.exit(asyncio.run(_run(opening, outlives_window=not demo)))
    except BuzzError as error:
        sys.exit(f"buzz-tui: {error}")


async def _run(opening: AbstractAsyncContextManager[Context], *, outlives_window: bool) -> int:
    async with opening as context:
        app = BuzzApp(context)
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signal_number, app.exit)
        await app.run_async()
        if outlives_window and (running := context.agents.running()):
            names = ", ".join(agent.name for agent in running)
            relay = " and your relay" if context.agents.is_own_workspace else ""
            click.echo(f"Still running: {names}{relay}. To stop: buzz-tui --stop")
        return app.return_code or 0


def _stop(home: Path) -> str:
    agents = stop_all_agents(home)
    stopped = [counted(agents, "agent")] if agents else []
    if stop_own_relay(home):
        stopped.insert(0, "the relay")
    return f"Stopped {' and '.join(stopped)}." if stopped else "Nothing was running."
