"""`buzz tasks undo`, `redo`, `discard`, `share`, `forward` and `revert`. Its agent does each."""

import signal
import sys

import click

from buzz_agents.cli.tasks import live
from buzz_agents.cli.tasks.lookup import TaskReader, pass_task
from buzz_core.client.state.tasks import Task
from buzz_core.errors import InvalidInput
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.encryption import MAX_READERS
from buzz_core.text import counted, one_line


@click.command()
@pass_task(is_mine=True)
async def undo(reader: TaskReader, task: Task) -> object:
    """Take back the last turn's changes. Its agent is told."""
    return await _control(reader, task, TaskControl.UNDO)


@click.command()
@pass_task(is_mine=True)
async def redo(reader: TaskReader, task: Task) -> object:
    """Restore what undo took back."""
    return await _control(reader, task, TaskControl.REDO)


@click.command()
@click.option("--yes", is_flag=True, help="Do not ask. It asks only on a terminal.")
@pass_task(is_mine=True)
async def discard(reader: TaskReader, task: Task, yes: bool) -> object:
    """Delete a task's checkout, with all of its changes."""
    if not yes and sys.stdin.isatty():
        files = counted(task.changes.file_count, "file")
        _confirm(f"Discard “{one_line(task.title, 60)}”, and its changes to {files}?")
    return await _control(reader, task, TaskControl.DISCARD)


@click.command()
@click.option("--with", "added", multiple=True, metavar="MEMBER", help="Add a reader.")
@click.option("--with-channel", is_flag=True, help="Add the people who are in its channel now.")
@click.option("--without", multiple=True, metavar="MEMBER", help="Take a reader off.")
@click.option("--stop", is_flag=True, help="Take them all off. Whoever asked still reads it.")
@pass_task(is_mine=True)
async def share(
    reader: TaskReader,
    task: Task,
    added: tuple[str, ...],
    with_channel: bool,
    without: tuple[str, ...],
    stop: bool,
) -> object:
    """Let others read a task: its record, diff and activity."""
    if bool(added or with_channel or without) == stop:
        raise InvalidInput("Give --with, --with-channel or --without, or else --stop alone.")
    new = await _new_readers(reader, task, added, with_channel) if added or with_channel else set()
    removed = {await reader.queries.key_of(name) for name in without}
    askers = {key for record in task.records for key in record.askers}
    if staying := removed & {task.owner, *askers}:
        name = reader.state.people[min(staying)].name
        raise InvalidInput(f"{name} owns this task or asked for it, and so always reads it.")
    kept = () if stop else (key for record in task.records for key in record.shared_with)
    readers = {*kept, *new} - removed - {task.owner}
    if (count := len({task.owner, *askers, *readers})) > MAX_READERS:
        raise InvalidInput(f"That is {count} readers, and the limit is {MAX_READERS}. Name fewer.")
    return await _control(reader, task, TaskControl.SHARE, " ".join(sorted(readers)))


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the one that it listens on.")
@pass_task(is_mine=True)
async def forward(reader: TaskReader, task: Task, port: int | None) -> object:
    """Reach a server in the task's sandbox from a loopback port of its agent's machine."""
    ports = sorted({each for record in task.records for each in record.ports})
    if port is None and len(ports) != 1:
        listed = ", ".join(map(str, ports)) or "no port"
        raise InvalidInput(f"This task listens on {listed}. Give --port.")
    return await _control(reader, task, TaskControl.FORWARD, str(port or ports[0]))


@click.command()
@pass_task(is_mine=True)
async def revert(reader: TaskReader, task: Task) -> object:
    """Take a landing back, with a new commit. Your uncommitted work is kept."""
    return await _control(reader, task, TaskControl.REVERT)


COMMANDS = (undo, redo, discard, share, forward, revert)


async def _control(reader: TaskReader, task: Task, control: TaskControl, value: str = "") -> object:
    async with live.review_of(reader, task) as review:
        result = await review.feed.control(task, control, value)
    return await live.outcome(reader, task, result.text)


async def _new_readers(
    reader: TaskReader, task: Task, names: tuple[str, ...], with_channel: bool
) -> set[str]:
    state = reader.state
    if (conversation := state.conversations.get(task.channel)) is None:
        raise InvalidInput("This task's channel is gone, so nobody else can read the task.")
    keys = {await reader.queries.key_of(name, conversation.members) for name in names}
    for key in keys:
        if key not in conversation.members:
            name = state.people[key].name
            raise InvalidInput(f"{name} is not in this task's channel. Add them first.")
    people = (each.key for each in state.members_of(conversation) if not each.owner)
    return {*keys, *people} if with_channel else keys


def _confirm(question: str) -> None:
    """asyncio's own handler would leave the question waiting after ctrl+c."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        click.confirm(question, abort=True, err=True)
    finally:
        signal.signal(signal.SIGINT, handler)
