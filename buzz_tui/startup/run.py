"""The main loop: open a workspace, run the app, and then quit or start afresh."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import click

from buzz_agents.hosting.own_relay import default_relay
from buzz_core.client.joining import HasTerms
from buzz_core.errors import BuzzError
from buzz_tui.app import BuzzApp
from buzz_tui.context import Context, Options, open_context
from buzz_tui.settings import SettingsFile

_QUERY_SECONDS = 1


async def run(options: Options) -> int:
    """Show the app until the user quits."""
    previous: Options | None = None
    if options.relay is None and options.port is None:
        options = replace(options, relay=default_relay(options.home))
    while True:
        async with AsyncExitStack() as stack:
            try:
                context = await stack.enter_async_context(open_context(options, has_window=True))
                startup_error = ""
            except HasTerms as terms:
                from buzz_tui.startup.terms import ask_for_terms  # Late: few starts need it.

                relay = await ask_for_terms(terms, SettingsFile(options.home))
                options = replace(options, relay=relay.link)
                continue
            except BuzzError as error:
                if previous is None:
                    raise
                options = previous
                startup_error = str(error)
                context = await stack.enter_async_context(open_context(options, has_window=True))
            app = await _show(context, startup_error)
            context = app.context
            if app.return_value is None:
                await _print_still_running(context)
                return app.return_code or 0
            url = None if context.own else context.workspace.relay.websocket
            previous = Options(home=options.home, relay=url)
            options = app.return_value


async def run_demo(options: Options) -> int:
    from buzz_tui.startup.demo import open_demo  # Late: a usual start does not need it.

    async with open_demo(options) as context:
        return (await _show(context)).return_code or 0


async def _show(context: Context, startup_error: str = "") -> BuzzApp:
    app = BuzzApp(context, startup_error)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, app.exit)
    enabling_gc = asyncio.create_task(_enable_gc(context))
    await app.run_async()
    enabling_gc.cancel()
    return app


async def _print_still_running(context: Context) -> None:
    from buzz_agents.watcher import control  # Late: the start does not need it.

    running = context.agents.running()
    staying = [agent.name for agent in running if not agent.place]
    remote = [agent.name for agent in running if agent.place]
    if context.own and not context.workspace.state.offline_reason:
        # Late: the start needs neither, and the first loads YAML.
        from buzz_core.client.api.workflows import WorkflowApi
        from buzz_core.protocol.git import repos

        with suppress(BuzzError, TimeoutError):
            async with asyncio.timeout(_QUERY_SECONDS):
                if await WorkflowApi(context.workspace.client.http).any_enabled():
                    staying.append("workflows")
                if await context.workspace.client.queries.current(repos.announcements()):
                    staying.append("repositories")
    is_watching = control.process_in(context.home).is_running()
    staying += ["the watcher"] if is_watching else []
    if context.own and (staying or context.own.stays_up):
        staying.append("your shared relay" if context.own.sharing.is_on else "your relay")
    if staying:
        click.echo(f"Still running: {', '.join(staying)}. To stop: buzz-tui --stop")
    if running and not is_watching:
        click.echo("To be told when an agent needs you: buzz --as-me notify --help")
    if remote:
        click.echo(
            f"On other machines: {', '.join(remote)}. To stop: buzz --as-me agents stop NAME"
        )


async def _enable_gc(context: Context) -> None:
    """`main` disabled the collector. Start-up objects live on, so they need never be scanned."""
    await context.drawn.wait()
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
