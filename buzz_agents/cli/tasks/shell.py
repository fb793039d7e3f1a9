"""`buzz tasks shell` and `edit`. The task's agent runs them, since it has the sandbox."""

import asyncio
import os
import re
import shlex
import shutil
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from buzz_agents.cli.common import context, output
from buzz_agents.cli.tasks import shell_streams
from buzz_agents.cli.tasks.lookup import COMMAND, SHORT_ID, TaskReader, pass_task
from buzz_agents.sandbox import shell_socket
from buzz_agents.sandbox.shell_socket import MAX_REQUEST_BYTES, ShellRequest
from buzz_core.client.state.tasks import Task
from buzz_core.errors import AgentSilent, InvalidInput, NotFound
from buzz_core.local.files import agent_folder, home
from buzz_core.text import one_line

_PASSED = re.compile(r"TERM|COLORTERM|NO_COLOR|LANG|LC_\w+")
_GRAPHICAL = re.compile(
    r"code(-insiders|-oss)?|(vs)?codium|cursor|windsurf|zed(itor)?|subl(ime_text)?|atom|mate|bbedit"
    r"|[gm]vim|neovide|gedit|gnome-text-editor|kate|kwrite|mousepad|(xdg-)?open"
    r"|(idea|pycharm|webstorm|goland|clion|rider|rubymine|phpstorm)(\.sh)?"
)
_LISTS_FOLDERS = ("vim", "nvim", "hx", "helix", "emacs")
_START_SECONDS = 20


@click.command()
@pass_task(is_mine=True)
@click.argument("command", nargs=-1)
@click.option("--ignore-code", is_flag=True, help="Once you have typed in it, exit with 0.")
async def shell(
    reader: TaskReader, task: Task, command: tuple[str, ...], ignore_code: bool
) -> object:
    """Open your shell in a task's checkout, inside the sandbox, or run `-- COMMAND` there."""
    return await _open(reader, task, command or (_shell(),), ignores_code=ignore_code)


@click.command()
@pass_task(is_mine=True)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
async def edit(reader: TaskReader, task: Task, paths: tuple[str, ...]) -> object:
    """Open $VISUAL or $EDITOR in a task's checkout, inside the sandbox."""
    editor = _editor(task)
    if not shell_streams.has_terminal():
        raise InvalidInput(f"An editor needs a terminal. Try `{COMMAND} shell TASK -- COMMAND`.")
    if not paths and Path(editor[0]).name in _LISTS_FOLDERS:
        paths = (".",)
    files = (f"./{path}" if path.startswith(("-", "+")) else path for path in paths)
    return await _open(reader, task, (*editor, *files))


COMMANDS = (shell, edit)


async def _open(
    reader: TaskReader, task: Task, command: Sequence[str], *, ignores_code: bool = False
) -> object:
    if task.latest.is_closed:
        raise NotFound(f"That task was {task.state}. Mention its agent to begin another.")
    variables = {name: text for name, text in os.environ.items() if _PASSED.fullmatch(name)}
    variables["SHELL"] = _shell()
    programs = [variables["SHELL"]]
    with suppress(InvalidInput):
        programs.append((editor := _editor(task))[0])
        variables |= dict.fromkeys(("VISUAL", "EDITOR"), shlex.join(editor))
    request = ShellRequest(task.checkout, tuple(command), variables, tuple(programs))
    try:
        line = shell_socket.line_of(request)
    except UnicodeError:
        raise InvalidInput(
            "Your locale, shell or editor is not valid UTF-8. Set it anew."
        ) from None
    if len(line) > MAX_REQUEST_BYTES:
        raise InvalidInput("That command is over 1 MB. Give it a script on standard input.")
    connection = await _connect(reader, task)
    title = f"Task {task.id[:SHORT_ID]}, “{one_line(task.title, 40)}”"
    # Once the relay's connection is closed, since this may last for hours.
    click.get_current_context().call_on_close(
        lambda: sys.exit(shell_streams.attach(connection, line, title, ignores_code=ignores_code))
    )
    return output.SILENT


def _shell() -> str:
    found = (shutil.which(name) for name in (os.environ.get("SHELL"), "bash") if name)
    return next(filter(None, found), "/bin/sh")


def _editor(task: Task) -> list[str]:
    """Return its command, starting with its whole path."""
    try:
        named = [x for name in ("VISUAL", "EDITOR") if (x := shlex.split(os.environ.get(name, "")))]
    except ValueError:
        raise InvalidInput("VISUAL or EDITOR has a quote that is not closed. Mend it.") from None
    usable = [x for x in named or [["vi"]] if not _GRAPHICAL.fullmatch(Path(x[0]).name)]
    if not usable:
        short = task.id[:SHORT_ID]
        raise InvalidInput(
            f"{one_line(named[0][0], 60)} has a window of its own, which cannot open from a task's "
            f"sandbox. Use a terminal's editor: `EDITOR=vi {COMMAND} edit {short}`. To read the "
            f"changes in yours, save them: `{COMMAND} diff {short} >task.diff`."
        )
    program, *arguments = usable[0]
    if (path := shutil.which(program)) is None:
        raise InvalidInput(f"{one_line(program, 60)} is not installed. Set EDITOR to one that is.")
    return [str(Path(path).absolute()), *arguments]


async def _connect(reader: TaskReader, task: Task) -> socket.socket:
    """Prefer the agent that has a server running, which the shell can then reach."""
    records = sorted(task.records, key=lambda record: not record.ports)
    here = [x.agent for x in records if agent_folder(x.agent, home()).is_dir()]
    people = reader.state.people
    if not here:
        raise NotFound(
            f"That task is on {people[task.latest.agent].name}'s machine, and not in this "
            f"BUZZ_HOME. Run this there. `{COMMAND} diff {task.id[:SHORT_ID]}` works anywhere."
        )
    if connection := next(filter(None, map(_connection_to, here)), None):
        return connection
    if started := await _start_one(reader, here):
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            if connection := _connection_to(started):
                return connection
            await asyncio.sleep(0.1)
    person = people[started or here[0]]
    raise AgentSilent(
        f"{person.name} keeps that task, and is not running on this machine. Start it with "
        f"`buzz --as-me agents start {shlex.quote(person.given_name)}`, or with your own "
        "`buzz-acp` command. If it runs on another machine, run this there."
    )


def _connection_to(agent: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    with suppress(OSError), shell_socket.address_in(agent_folder(agent, home())) as address:
        connection.connect(address)
        return connection
    connection.close()
    return None


async def _start_one(reader: TaskReader, agents: Sequence[str]) -> str | None:
    """One that its owner has stopped stays so, since it would take up its open requests."""
    # Late: the agent is usually running.
    from buzz_agents.hosting.agents import AgentHost
    from buzz_core.client.live_client import LiveClient

    caller, http = context.caller(), reader.queries.http
    if not caller.as_me:
        return None
    async with LiveClient.connect(http.relay, http.identity) as client:
        host = AgentHost(client, home(), not caller.relay)
        if agent := next((x for x in host.to_resume() if x.key in agents), None):
            if not host.is_running(agent):
                output.write_notice("starting", f"Starting {agent.name}…")
                await host.start(agent)
            return agent.key
    return None
