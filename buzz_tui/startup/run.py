"""The window's life: open a workspace, show it, and switch or quit."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import click

from buzz_agents.hosting.own_relay import has_own_workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol import repos
from buzz_tui.app import BuzzApp
from buzz_tui.context import Context, Options, open_context
from buzz_tui.storage.window_state import Memory

_ASKING_SECONDS = 1


async def run(options: Options) -> int:
    """Show one workspace after another, until the user quits."""
    previous: Options | None = None
    if options.relay is None and options.port is None and not has_own_workspace(options.home):
        # Someone who has only ever been a guest would take a new, empty workspace for a loss.
        options = replace(
            options, relay=next(reversed(Memory(options.home, None).other_relays()), None)
        )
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
                await _say_what_stays(context)
                return app.return_code or 0
            relay = None if context.own else context.workspace.relay.websocket
            previous, options = Options(home=options.home, relay=relay), app.return_value


async def run_demo(options: Options) -> int:
    from buzz_tui.startup.demo import open_demo  # Late: a usual start does not need it.

    async with open_demo(options) as context:
        return (await _show(context)).return_code or 0


async def _show(context: Context, news: str = "") -> BuzzApp:
    app = BuzzApp(context, news)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, app.exit)
    collecting = asyncio.create_task(_resume_collecting(context))
    await app.run_async()
    collecting.cancel()
    return app


async def _say_what_stays(context: Context) -> None:
    running = context.agents.running()
    staying = [agent.name for agent in running if not agent.place]
    remote = [agent.name for agent in running if agent.place]
    if context.own and not context.workspace.state.offline_reason:
        from buzz_core.client.api.workflows import WorkflowApi  # Late: it loads YAML.

        with suppress(BuzzError, TimeoutError):
            async with asyncio.timeout(_ASKING_SECONDS):
                if await WorkflowApi(context.workspace.client.http).any_enabled():
                    staying.append("workflows")
                if await context.workspace.client.queries.current(repos.announcements()):
                    staying.append("repositories")
    if context.own and (staying or context.own.stays_up):
        staying.append("your shared relay" if context.own.sharing.is_on else "your relay")
    if staying:
        click.echo(f"Still running: {', '.join(staying)}. To stop: buzz-tui --stop")
    if remote:
        click.echo(
            f"On other machines: {', '.join(remote)}. To stop: buzz --as-me agents stop NAME"
        )


async def _resume_collecting(context: Context) -> None:
    """`main` holds the collector back. What a start makes stays, so it need never be scanned."""
    await context.drawn.wait()
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
