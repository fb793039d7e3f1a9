"""`buzz tasks`: the threads in which agents have changed files."""

from datetime import datetime

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import CHANNEL_HELP, complete_channel, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.tasks import controls, landing, reviewing, rows, shell, verify
from buzz_agents.cli.tasks.diff_output import write_diff
from buzz_agents.cli.tasks.lookup import TaskReader, pass_task
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.task_search import TaskSearch
from buzz_core.client.state.task_overlaps import TaskKey
from buzz_core.client.state.tasks import Task
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Filter
from buzz_core.protocol.chat.search import phrases
from buzz_core.text import one_line

group = CommandGroup(
    "tasks",
    "See and control your agents' tasks, with `buzz --as-me`. "
    "TASK is the id of a thread's first message, or the start of it.",
    """
    list
    list --all --channel shop --search 'discount test_cart'
    show 3fa9c01e --activity
    diff 3fa9c01e | git apply
    comment 3fa9c01e --file cart.py --line 7-9 --content 'Round once, at the end.'
    comment 3fa9c01e --resolve 5d41402a
    approve 3fa9c01e
    check 3fa9c01e
    fix 3fa9c01e
    land 3fa9c01e --message 'Add discount codes'
    land 3fa9c01e --as pull-request
    revert 3fa9c01e
    verify HEAD --approved-by npub1… --check tests
    undo 3fa9c01e
    redo 3fa9c01e
    discard 3fa9c01e
    share 3fa9c01e --with Bo
    forward 3fa9c01e --port 3000
    shell 3fa9c01e
    shell 3fa9c01e -- make test
    edit 3fa9c01e cart.py
    """,
)
for _command in (
    *controls.COMMANDS,
    *reviewing.COMMANDS,
    landing.land,
    verify.verify,
    *shell.COMMANDS,
):
    group.add_command(_command)


@group.command("list")
@click.option("--all", "with_closed", is_flag=True, help="Also the landed and the discarded.")
@click.option("--channel", help=CHANNEL_HELP, shell_complete=complete_channel)
@click.option("--agent", metavar="NAME", help="Only those that it has worked in.")
@click.option("--search", metavar="WORDS", help="In its title, branch, paths or activity.")
@connected
async def list_(
    queries: Queries, with_closed: bool, channel: str | None, agent: str | None, search: str | None
) -> object:
    """List the open tasks that you can read. Those that need their owner come first."""
    if search is not None and not phrases(search):
        raise InvalidInput("--search has no word in it. Give letters or digits.")
    reader = await TaskReader.open(queries)
    channel = None if channel is None else await queries.channel_id(channel)
    agent = None if agent is None else await queries.key_of(agent)
    for is_open in (True, False) if with_closed else (True,):
        reader.apply(await reader.api.listed(is_open=is_open))
    matches = await _matches(reader, search) if search else None
    tasks = [
        task
        for task in reader.state.tasks.all()
        if (task.is_open or with_closed)
        and channel in (None, task.channel)
        and agent in (None, *(record.agent for record in task.records))
        and (matches is None or task.key in matches)
    ]
    if not tasks and output.is_table():
        if channel or agent or search:
            return "No task matches." if with_closed else "No open task matches. Try --all."
        return "No task is open. One begins when an agent changes files in a git repository."
    listed = rows.list_rows(reader.state, tasks)
    if matches:
        for row, task in zip(listed, tasks, strict=True):
            row["match"] = one_line(matches[task.key], 60 if output.is_table() else 300)
    return listed


@group.command()
@click.option("--activity", is_flag=True, help="Also each step that its agents took.")
@pass_task()
async def show(reader: TaskReader, task: Task, activity: bool) -> object:
    """Show a task's state, files, checks, review, spend, ports, overlaps and conflicts."""
    state = reader.state
    reader.apply(await reader.api.reviews_of([task.checkout]))
    reader.apply(await reader.api.listed(is_open=True))
    if activity:
        state.tasks.pages.open(task.place)
        reader.apply(await reader.api.in_place(task.latest.thread_root or task.channel))
    pages = [x for x in state.tasks.pages_in(*task.place) if (x.owner, x.checkout) == task.key]
    if output.is_table():
        return rows.describe(state, task, pages)
    return rows.details_of(state, task) | ({"activity": rows.step_rows(pages)} if activity else {})


@group.command()
@pass_task()
async def diff(reader: TaskReader, task: Task) -> object:
    """Print all that a task has changed as a unified diff, whatever the --format."""
    await write_diff(reader, task)
    return output.SILENT


async def _matches(reader: TaskReader, words: str) -> dict[TaskKey, str]:
    search, wanted = TaskSearch(reader.state, reader.api), Filter(search=words)
    steps = await search.steps(wanted)
    if before := steps.unsearched_before:
        when = f"{datetime.fromtimestamp(before):%Y-%m-%d %H:%M}"
        output.write_notice("partial", f"Activity before {when} was not searched.", before=before)
    in_steps = {(x.page.owner, x.page.checkout): x.line for x in reversed(steps.hits)}
    return in_steps | {hit.task.key: hit.line for hit in await search.tasks(wanted)}
