"""`buzz tasks land`."""

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.tasks import live
from buzz_agents.cli.tasks.lookup import COMMAND, SHORT_ID, TaskReader, pass_task
from buzz_core.client.state import task_progress
from buzz_core.client.state.tasks import Task
from buzz_core.errors import Conflict, InvalidInput
from buzz_core.protocol.tasks.checks import CheckState
from buzz_core.protocol.tasks.landings import (
    Destination,
    LandingChoice,
    LandingPlan,
    checked_message,
)
from buzz_core.text import one_line


class _Notices:
    """Each is written once, however often the landing is planned."""

    def __init__(self, *, waits_for_checks: bool) -> None:
        self._is_first, self._waits_for_checks = True, waits_for_checks

    def write(self, plan: LandingPlan) -> None:
        if self._is_first and plan.sensitive:
            words = f"It changes what hooks, CI or agents run: {', '.join(plan.sensitive)}"
            output.write_notice("sensitive", one_line(words, 1000), paths=plan.sensitive)
        is_due = plan.checks is None or plan.checks.state is CheckState.RUNNING
        if self._is_first and self._waits_for_checks and plan.check_names and is_due:
            words = f"Waiting for the checks: {', '.join(plan.check_names)}"
            output.write_notice("checking", one_line(words, 1000))
        self._is_first = False


@click.command()
@click.option(
    "--as",
    "destination",
    type=click.Choice([*map(str, Destination)]),
    help="Default: on the project's branch, or to the task's pull request if it has one.",
)
@click.option("--into", default="", metavar="BRANCH", help="Default: the one that it began on.")
@click.option("--branch", default="", help="Names the new branch. Default: the task's.")
@click.option("--remote", default="", help="For a pull request. Default: the branch's, or origin.")
@click.option("--message", "-m", help="Text, or - to read stdin. Default: the task's title.")
@click.option("--no-squash", is_flag=True, help="Keep the agent's own commits.")
@click.option("--skip-checks", is_flag=True, help="Do not wait for them, nor stop if one fails.")
@click.option("--tree", default="", help="The one that you have read, from `show`.")
@pass_task(is_mine=True)
async def land(
    reader: TaskReader,
    task: Task,
    destination: str | None,
    into: str,
    branch: str,
    remote: str,
    message: str | None,
    no_squash: bool,
    skip_checks: bool,
    tree: str,
) -> object:
    """Commit a task's changes, with a receipt. It asks nothing, and exits with 5 on a conflict."""
    from buzz_core.client.sync.task_review import ChecksFailed, LandingConflict  # Late: a socket.

    usual = Destination.NEW_BRANCH if branch else Destination.BRANCH
    where = Destination(
        destination or (Destination.PULL_REQUEST if remote or task.pull_request else usual)
    )
    if (branch and where is Destination.BRANCH) or (
        remote and where is not Destination.PULL_REQUEST
    ):
        raise InvalidInput(f"That option does not go with --as {where}. --into names the target.")
    if not task.changes.tree.startswith(tree.strip().lower()):
        raise Conflict("The task's tree is another by now. Read its diff again.")
    text = "" if message is None else checked_message(text_or_stdin(message))
    fix, notices = f"{COMMAND} fix {task.id[:SHORT_ID]}", _Notices(waits_for_checks=not skip_checks)
    async with live.review_of(reader, task) as review:
        for key in task_progress.discussion_of(review.client.state, review.task).objectors:
            name = reader.state.people[key].name
            output.write_notice("changes_requested", f"{name} has requested changes.", pubkey=key)
        try:
            landing, done = await review.land(
                LandingChoice(where, into, branch, remote, no_squash),
                text,
                task_tree=task.changes.tree if tree else "",
                skips_checks=skip_checks,
                on_plan=notices.write,
            )
        except LandingConflict as error:
            advice = (
                f" `{fix} --update` hands that to its agent." if error.agent_can_resolve else ""
            )
            raise Conflict(f"{error}{advice}") from None
        except ChecksFailed as error:
            advice = f"`{fix}` hands that to its agent, and --skip-checks lands it anyway."
            raise ChecksFailed(error.plan, advice) from None
    return await live.outcome(reader, task, done, landing=landing, commit=landing.commit)
