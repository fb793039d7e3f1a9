"""`buzz inbox`: what needs you, in every workspace."""

import asyncio
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

import click
from click.core import ParameterSource

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import caller, local, require_as_me
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.hosting.own_relay import OwnRelay, existing_own_keys, has_own_workspace
from buzz_agents.hosting.workspaces import JoinedWorkspace, Workspaces
from buzz_agents.watcher import control
from buzz_agents.watcher.folder import live_count
from buzz_core import when
from buzz_core.client.identity import Identity
from buzz_core.client.state.needs import Need, NeedKind
from buzz_core.client.state.tasks import Task
from buzz_core.errors import BuzzError, InvalidInput, NotFound
from buzz_core.local import pins
from buzz_core.local.files import home
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.chat.links import link_to
from buzz_core.protocol.chat.messages import Message
from buzz_core.text import one_line
from buzz_core.visible import visible

_TEXT_CHARACTERS = 200
_WATCH_SECONDS = 0.5

group = CommandGroup(
    "inbox",
    "List what needs you, in every workspace.",
    """
    --watch
    --count
    done 3f9c2a
    later 3f9c2a tomorrow 9:00
    """,
    as_me=True,
)
group.invoke_without_command, group.no_args_is_help = True, False
group.params += [
    click.Option(["--watch"], is_flag=True, help="Go on, and print each new one as it comes."),
    click.Option(["--count"], is_flag=True, help="Print only how many, fast enough for a prompt."),
]


@local
async def _list(watch: bool, count: bool) -> object:
    require_as_me()
    if watch and count:
        raise InvalidInput("Give only one of --watch and --count.")
    if click.get_current_context().invoked_subcommand:
        return output.SILENT
    if count and not _names_a_relay():
        return str(await _count())
    async with _opened() as workspaces:
        if count:
            return str(len(workspaces.needs()))
        if watch:
            await _watch(workspaces)
        rows = [_row(workspaces, *each) for each in workspaces.needs()]
        if output.is_table():
            return "\n".join(map(_lines, rows)) or "Nothing needs you."
        return rows


group.callback = _list


@group.command()
@click.argument("id_", metavar="ID")
@local
async def done(id_: str) -> object:
    """Take a message, a task or a reminder off the list. Something new in it brings it back."""
    async with _opened() as workspaces:
        joined, need = _find(workspaces, id_)
        await joined.workspace.inbox_actions.dismiss(need)
    return "Done." if output.is_table() else {"id": need.id}


@group.command()
@click.argument("id_", metavar="ID")
@click.argument("words", metavar="WHEN", nargs=-1, required=True)
@local
async def later(id_: str, words: tuple[str, ...]) -> object:
    """Take it off the list until a time, such as 2h, 17:30 or tomorrow."""
    due = when.parse(" ".join(words), datetime.now())
    async with _opened() as workspaces:
        joined, need = _find(workspaces, id_)
        await joined.workspace.inbox_actions.snooze(need, due)
    if output.is_table():
        return f"It comes back on {datetime.fromtimestamp(due):%Y-%m-%d at %H:%M}."
    return {"id": need.id, "due": due}


async def _count() -> int:
    if live_count(home()) is None:
        existing_own_keys(home())
        await asyncio.to_thread(control.start_for_count, home())
    if (count := live_count(home())) is None:
        raise BuzzError("The count is not ready. Try again in a moment.")
    return count


def _names_a_relay() -> bool:
    root = click.get_current_context().find_root()
    return root.get_parameter_source("relay") is ParameterSource.COMMANDLINE


@asynccontextmanager
async def _opened() -> AsyncIterator[Workspaces]:
    identity, url = Identity(existing_own_keys(home())), caller().relay
    async with Workspaces.of(home(), identity) as workspaces:
        if has_own_workspace(home()) and not (_names_a_relay() and url):
            await asyncio.to_thread(OwnRelay(identity.key, home()).start)
        if _names_a_relay():
            joined = await workspaces.open(pins.resolve(url, home()) if url else None)
            await joined.workspace.wait_for_first_sync()
        else:
            await workspaces.open_all()
        for title, reason in workspaces.offline().items():
            output.write_notice("offline", f"The list may lack things from {title}. {reason}")
        yield workspaces


async def _watch(workspaces: Workspaces) -> None:
    following = None if _names_a_relay() else asyncio.create_task(workspaces.keep_open())
    printed: set[str] = set()
    try:
        while True:
            for joined, need in workspaces.needs():
                if need.id not in printed:
                    printed.add(need.id)
                    row = _row(workspaces, joined, need)
                    output.write(_lines(row) if output.is_table() else output.json_text(row))
            await asyncio.sleep(_WATCH_SECONDS)
    finally:
        if following:
            following.cancel()


def _find(workspaces: Workspaces, id_: str) -> tuple[JoinedWorkspace, Need]:
    found = [each for each in workspaces.needs() if each[1].id.startswith(id_.lower() or "?")]
    if len(found) != 1:
        what = "Several things have" if found else "Nothing that needs you has"
        raise NotFound(f"{what} the id {one_line(id_, 20)}. `buzz --as-me inbox` lists them.")
    return found[0]


def _row(workspaces: Workspaces, joined: JoinedWorkspace, need: Need) -> dict[str, object]:
    subject = need.subject
    return {
        "id": need.id,
        "kind": need.kind,
        "who": need.who,
        "what": need.what,
        "text": visible(
            one_line(need.text[: 4 * _TEXT_CHARACTERS], _TEXT_CHARACTERS), is_prose=True
        ),
        "where": workspaces.place_of(joined, need),
        "relay": joined.workspace.relay.websocket,
        "channel": need.channel or None,
        "created_at": need.at or None,
        "task": subject.id if isinstance(subject, Task) else None,
        "link": link_to(subject) if isinstance(subject, Message) else None,
        "command": _command_for(joined, need),
    }


def _command_for(joined: JoinedWorkspace, need: Need) -> str | None:
    """Return the command that shows all of it."""
    relay = "" if joined.own else f" --relay {shlex.quote(joined.url)}"
    match need.subject:
        case Task() as task:
            verb = "diff" if need.kind is NeedKind.REVIEW else "show"
            return f"buzz --as-me{relay} tasks {verb} {task.id[:8]}"
        case Approval():
            return f"buzz --as-me{relay} agents approvals"
    return None


def _lines(row: dict[str, object]) -> str:
    headline = f"{row['who']} {row['what']}" + (f" ({row['where']})" if row["where"] else "")
    more = [f"{'':8}{x}" for x in (row["text"], row["command"] and f"$ {row['command']}") if x]
    return "\n".join([f"{str(row['id'])[:6]}  {one_line(headline)}", *more])
