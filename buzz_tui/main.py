"""The `buzz-tui` command."""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import click

from buzz_agents.hosting.agents import stop_all_agents
from buzz_agents.hosting.own import stop_own_relay
from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.local import files
from buzz_core.text import counted
from buzz_tui import own_key
from buzz_tui.app import BuzzApp
from buzz_tui.context import Context, Options, open_context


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
@click.option("--stop", is_flag=True, help="Stop your own relay and agents.")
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
) -> None:
    """Open your workspace, where people and agents share channels."""
    # Anything logged to the terminal would tear the screen.
    logging.getLogger().addHandler(logging.NullHandler())
    options = Options(home=files.home(), relay=relay, name=name, channel=channel, port=port)
    try:
        if stop:
            click.echo(_stop(options.home))
        elif import_key is not None:
            click.echo(own_key.restore(options.home, own_key.read_file(import_key)))
        elif doctor:
            from buzz_tui.doctor import examine  # Late, like all that a usual start does not need.

            sys.exit(asyncio.run(examine(options)))
        else:
            sys.exit(asyncio.run(_run_demo(options) if demo else _run(options)))
    except BuzzError as error:
        sys.exit(f"buzz-tui: {error}")


async def _run(options: Options) -> int:
    """Show one workspace after another, until the user quits."""
    previous: Options | None = None
    while True:
        async with AsyncExitStack() as stack:
            try:
                context, news = await stack.enter_async_context(open_context(options)), ""
            except BuzzError as error:
                if previous is None:
                    raise
                options, news = previous, str(error)
                context = await stack.enter_async_context(open_context(options))
            app = await _show(context, news)
            if app.return_value is None:
                _say_what_stays(context)
                return app.return_code or 0
            relay = None if context.own else context.workspace.relay.websocket
            previous, options = Options(home=options.home, relay=relay), app.return_value


async def _run_demo(options: Options) -> int:
    from buzz_tui.demo import open_demo

    async with open_demo(options) as context:
        return (await _show(context)).return_code or 0


async def _show(context: Context, news: str = "") -> BuzzApp:
    app = BuzzApp(context, news)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, app.exit)
    await app.run_async()
    return app


def _say_what_stays(context: Context) -> None:
    staying = [agent.name for agent in context.agents.running()]
    if context.own and (staying or context.own.sharing.is_on):
        staying.append("your shared relay" if context.own.sharing.is_on else "your relay")
    if staying:
        click.echo(f"Still running: {', '.join(staying)}. To stop: buzz-tui --stop")


def _stop(home: Path) -> str:
    agents = stop_all_agents(home)
    stopped = [counted(agents, "agent")] if agents else []
    if stop_own_relay(home):
        stopped.insert(0, "the relay")
    return f"Stopped {' and '.join(stopped)}." if stopped else "Nothing was running."
