"""`buzz tasks comment`, `approve`, `check` and `fix`."""

import sys

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.comment_options import check_alone, comment_options
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.tasks import live
from buzz_agents.cli.tasks.lookup import COMMAND, SHORT_ID, TaskReader, pass_task
from buzz_core.client.state import task_progress
from buzz_core.client.state.tasks import Task
from buzz_core.errors import BuzzError, Conflict, InvalidInput
from buzz_core.protocol.reviews import Anchor, Remark, Verdict, checked_text
from buzz_core.protocol.tasks.records import TaskRecord
from buzz_core.text import counted, one_line, printable

_LOG_LINES = 40

_content_option = click.option("--content", default="", help="Text, or - to read stdin.")
_tree_option = click.option(
    "--tree", default="", help="The one that you have read, from `show`. Any other is refused."
)


@click.command()
@comment_options
@click.option("--hold", is_flag=True, help="Tell nobody yet. Your next one sends them all.")
@_content_option
@_tree_option
@pass_task()
async def comment(
    reader: TaskReader,
    task: Task,
    path: str | None,
    lines: str | None,
    is_old: bool,
    reply_to: str | None,
    resolve: str | None,
    delete: str | None,
    request_changes: bool,
    hold: bool,
    content: str,
    tree: str,
) -> object:
    """Comment on lines of a task, or on all of it. Its agent is asked to answer."""
    if delete is not None:
        check_alone(delete, path, lines, reply_to, resolve, request_changes, content)
        return await _delete(reader, task, delete)
    text = checked_text(text_or_stdin(content))
    if sum(map(bool, (path or lines, reply_to, resolve))) > 1 or bool(path) != bool(lines):
        raise InvalidInput("Give --file with --line, or --reply-to, or --resolve, or none of them.")
    if not (text or resolve or (request_changes and not (path or reply_to))):
        raise InvalidInput("The comment is empty. Give --content.")
    record, diff = await _read(reader, task, tree)
    version = record.changes.tree
    anchor = await _anchor(reader, record, diff, path, lines, is_old) if path and lines else None
    async with live.review_of(reader, task) as review:
        discussion = task_progress.discussion_of(review.client.state, review.task)
        earlier = discussion.comment_named(named).id if (named := reply_to or resolve) else ""
        verdict = Verdict.CHANGES_REQUESTED if request_changes else None
        remarks = [Remark(text, version, anchor, earlier, True if resolve else None, verdict)]
        await review.say(remarks, diff)
        done = "Resolved." if resolve else "Saved." if hold else await review.announce(remarks)
    return await live.outcome(reader, task, done)


@click.command()
@_content_option
@_tree_option
@pass_task()
async def approve(reader: TaskReader, task: Task, content: str, tree: str) -> object:
    """Sign your approval of a task's files as they are. A later change makes it stale."""
    text = checked_text(text_or_stdin(content))
    record, diff = await _read(reader, task, tree)
    remarks = [Remark(text, record.changes.tree, verdict=Verdict.APPROVED)]
    async with live.review_of(reader, task) as review:
        await review.say(remarks, diff)
        await review.announce(remarks)
    return await live.outcome(reader, task, f"Approved the tree {record.changes.tree[:10]}.")


@click.command()
@pass_task(is_mine=True)
async def check(reader: TaskReader, task: Task) -> object:
    """Run the project's checks on a task, and wait for them. It exits with 4 if one fails."""
    async with live.review_of(reader, task) as review:
        run = await review.check()
        record = next(each for each in review.task.records if each.checks == run)
    logs = await reader.api.logs(record)
    if not run.failed:
        return await live.outcome(
            reader, task, f"{counted(len(run.results), 'check')} passed.", logs=logs
        )
    ends = {name: printable(logs.get(name, "")).splitlines()[-_LOG_LINES:] for name in run.failed}
    for name, lines in ends.items():
        if output.is_table():
            click.echo("\n".join([*lines, ""]), file=sys.stderr)
        else:
            output.write_notice("log", "\n".join(lines), check=name)
    raise BuzzError(
        f"Failed: {one_line(', '.join(run.failed))}. `{COMMAND} fix {task.id[:SHORT_ID]}` hands "
        "that to its agent."
    )


@click.command()
@click.option("--update", is_flag=True, help="First merge the project's branch into the task.")
@pass_task(is_mine=True)
async def fix(reader: TaskReader, task: Task, update: bool) -> object:
    """Hand a task's failed checks, conflicts and unanswered comments to its agent."""
    if not task.is_open:
        raise InvalidInput(f"That task was {task.state}. Mention its agent to begin another.")
    async with live.review_of(reader, task) as review:
        if update:
            done = await review.hand_over_conflict()
        elif wrong := review.what_is_wrong():
            done = await review.hand_over(*wrong)
        else:
            raise InvalidInput(
                "No check fails, and no comment waits. For a conflict, add --update."
            )
    return await live.outcome(reader, task, done)


COMMANDS = (comment, approve, check, fix)


async def _read(reader: TaskReader, task: Task, tree: str) -> tuple[TaskRecord, bytes]:
    record, diff = await reader.api.current_diff(task.latest)
    if not diff:
        raise InvalidInput("That task has no changes, so there is nothing to review.")
    if not record.changes.tree.startswith(tree.strip().lower()):
        raise Conflict("The task's tree is another by now. Read its diff again.")
    return record, diff


async def _anchor(
    reader: TaskReader, record: TaskRecord, diff: bytes, path: str, lines: str, is_old: bool
) -> Anchor:
    # Late: they load Rich.
    from buzz_agents.cli.git.line_anchors import anchor_in
    from buzz_core.client.api.review import task_changes

    return await anchor_in(task_changes(reader.api, record, diff), path, lines, is_old=is_old)


async def _delete(reader: TaskReader, task: Task, start: str) -> object:
    async with live.review_of(reader, task) as review:
        discussion = task_progress.discussion_of(review.client.state, review.task)
        await review.say(discussion.deletions_for(start, review.client.me))
    return await live.outcome(reader, task, "Deleted.")
