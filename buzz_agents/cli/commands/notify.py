"""`buzz notify`: where you are told that something needs you, while no window is in use."""

import sys

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import local, require_as_me
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.hosting.own_relay import existing_own_keys
from buzz_agents.watcher import control, delivery, notice
from buzz_agents.watcher.notifier import DeliveryLog
from buzz_agents.watcher.settings import (
    MAX_GAP_SECONDS,
    Destination,
    Method,
    NotifySettings,
    QuietHours,
)
from buzz_core.errors import BuzzError, NotFound
from buzz_core.local.files import home

_NONE = "You are told nowhere. Try: buzz --as-me notify add tmux"
_PROMPTS = {Method.COMMAND: "Shell command", Method.APPRISE: "Apprise URL (hidden)"}

group = CommandGroup(
    "notify",
    "Be told what needs you while you are away.",
    """
    add tmux
    add apprise --with-text < url.txt
    set --quiet 22:00-08:00
    list
    test
    remove tmux
    """,
    as_me=True,
)
group.callback = require_as_me


@group.command()
@click.argument("method", type=click.Choice([*map(str, Method)], case_sensitive=False))
@click.option("--with-text", is_flag=True, help="Send names and the start of each message too.")
@local
async def add(method: str, with_text: bool) -> object:
    """Send a test message there, and keep the destination if it arrives.

    A command or a URL is read from standard input, since it may hold a secret.
    """
    existing_own_keys(home())
    chosen, target = Method(method), ""
    if prompt := _PROMPTS.get(chosen):
        is_typed = sys.stdin and sys.stdin.isatty()
        is_url = chosen is Method.APPRISE
        target = (
            click.prompt(prompt, hide_input=is_url, err=True) if is_typed else text_or_stdin("-")
        )
    added = await control.add(home(), chosen, target, with_text=with_text)
    if output.is_table():
        return f"Sent a test message to {added.label}. It will get {added.what_it_gets}."
    return _row(added)


@group.command("list")
@local
async def list_destinations() -> object:
    """List the destinations, with any that failed last time, and the quiet hours."""
    settings, problems = NotifySettings.of(home()), DeliveryLog.of(home()).problems
    is_running = control.process_in(home()).is_running()
    if not output.is_table():
        return {
            "destinations": [
                _row(x) | {"problem": problems.get(x.id)} for x in settings.destinations
            ],
            "quiet": settings.quiet and str(settings.quiet),
            "gap_seconds": settings.gap_seconds,
            "running": is_running,
        }
    lines = [
        f"{x.id}  {x.label}: {x.what_it_gets}. {problems.get(x.id, '')}".rstrip()
        for x in settings.destinations
    ]
    stopped = [] if is_running else ["They are stopped until you open buzz-tui."]
    return "\n".join([*lines, _timing(settings), *stopped]) if lines else _NONE


@group.command("set")
@click.option("--quiet", metavar="FROM-TO", help="Hours in which they wait, in local time, or off.")
@click.option(
    "--gap",
    type=click.IntRange(0, MAX_GAP_SECONDS),
    metavar="SECONDS",
    help="The least time between two. What comes meanwhile is joined.",
)
@local
async def set_timing(quiet: str | None, gap: int | None) -> object:
    """Change when notifications are sent."""
    with NotifySettings.editing(home()) as settings:
        settings.quiet = settings.quiet if quiet is None else QuietHours.parse(quiet)
        settings.gap_seconds = settings.gap_seconds if gap is None else gap
    if output.is_table():
        return _timing(settings)
    return {"quiet": settings.quiet and str(settings.quiet), "gap_seconds": settings.gap_seconds}


@group.command()
@local
async def test() -> object:
    """Send a test message to each destination."""
    if not (destinations := NotifySettings.of(home()).destinations):
        raise NotFound(_NONE)
    problems = []
    for each in destinations:
        try:
            await delivery.deliver(each, notice.TEST)
        except BuzzError as error:
            problems.append(f"{each.label}: {error}")
    if problems:
        raise BuzzError("\n".join(problems))
    return "Sent." if output.is_table() else [*map(_row, destinations)]


@group.command()
@click.argument("name", metavar="ID")
@local
async def remove(name: str) -> object:
    """Remove a destination, by its id or its method."""
    removed = control.remove(home(), name)
    return f"Removed {removed.label}." if output.is_table() else _row(removed)


def _row(destination: Destination) -> dict[str, object]:
    fields = ("id", "method", "label", "with_text")
    return {name: getattr(destination, name) for name in fields}


def _timing(settings: NotifySettings) -> str:
    quiet = f"Quiet hours: {settings.quiet}." if settings.quiet else "No quiet hours."
    return f"At most one in {settings.gap_seconds} seconds. {quiet}"
