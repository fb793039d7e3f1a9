import time

import click

from buzz_agents.cli.common.context import connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_core.client.api.jobs import JobApi
from buzz_core.client.api.queries import Queries
from buzz_core.protocol.agents.jobs import MAX_TIMEOUT_SECONDS, Job
from buzz_core.protocol.kinds import Kind

group = CommandGroup(
    "jobs",
    "Give a member a task, and follow it to its end.",
    """
    create --channel general --to Scout --content 'Find out why CI is red'
    create --within JOB_ID --to Lep --content 'Review the fix'
    list --channel general --open
    get JOB_ID
    accept JOB_ID
    report JOB_ID --content 'Half way'
    fail JOB_ID --content 'I have no access'
    complete JOB_ID --content 'Fixed' --file src/a.py
    cancel JOB_ID
    """,
)


@group.command()
@click.option("--to", required=True, metavar="MEMBER", help="A name or a key.")
@click.option("--content", required=True, help="The task, or - for standard input.")
@click.option("--channel", help="A name or an id. Not needed with --within.")
@click.option(
    "--within",
    metavar="ID",
    help="Your job that it is part of, or a message whose thread it goes in.",
)
@click.option(
    "--timeout",
    type=click.IntRange(0, MAX_TIMEOUT_SECONDS),
    metavar="SECONDS",
    help="Fail it after this much silence. Default: 180 for an agent, and 0 (never) for a person.",
)
@connected
async def create(
    queries: Queries,
    to: str,
    content: str,
    channel: str | None,
    within: str | None,
    timeout: int | None,
) -> object:
    """Make a job. On a relay that has none, mention the member instead."""
    assigned = await JobApi(queries).assign(
        to, text_or_stdin(content), channel=channel, within=within, timeout=timeout
    )
    job = assigned.id if assigned.is_job else None
    return {"event_id": assigned.id, "accepted": True, "job": job}


@group.command("list")
@click.option("--channel", required=True, help="A name or an id.")
@click.option("--open", "only_open", is_flag=True, help="Leave out those that have ended.")
@click.option("--limit", type=click.IntRange(1, 500), default=50, help="Of the newest requests.")
@connected
async def list_(queries: Queries, channel: str, only_open: bool, limit: int) -> object:
    """List jobs, each followed by its children."""
    roots = await JobApi(queries).newest(await queries.channel_id(channel), limit)
    return [_row(job) for root in roots for _, job in root.walk() if not (only_open and job.ending)]


@group.command()
@click.argument("job")
@connected
async def get(queries: Queries, job: str) -> object:
    """Show a job, and then all that are below it."""
    return [_row(each) for _, each in (await JobApi(queries).get(job)).walk()]


def _add_update_command(name: str, kind: Kind, summary: str, text_help: str) -> None:
    needs_text = kind not in (Kind.JOB_ACCEPTED, Kind.JOB_CANCEL)

    @group.command(name, help=summary)
    @click.argument("job")
    @click.option("--content", required=needs_text, help=text_help)
    @connected
    async def update(
        queries: Queries, job: str, content: str | None, files: tuple[str, ...] = ()
    ) -> object:
        event = await JobApi(queries).update(job, kind, text_or_stdin(content or ""), files)
        return {"event_id": event, "accepted": True}

    if kind is Kind.JOB_RESULT:
        click.option("--file", "files", multiple=True, help="One that you changed.")(update)


_add_update_command("accept", Kind.JOB_ACCEPTED, "Take up your job.", "A remark.")
_add_update_command("report", Kind.JOB_PROGRESS, "Say how your job is going.", "The news.")
_add_update_command("complete", Kind.JOB_RESULT, "Finish your job.", "Its result.")
_add_update_command("fail", Kind.JOB_ERROR, "Give up your job, and cancel its children.", "Why.")
_add_update_command("cancel", Kind.JOB_CANCEL, "Cancel a job and its children.", "Why.")


def _row(job: Job) -> dict[str, object]:
    return {
        "job": job.id,
        "parent": job.details.parent,
        "thread": job.details.thread,
        "requester": job.requester,
        "assignee": job.details.assignee,
        "state": job.state,
        "seconds": job.seconds(time.time()),
        "tokens": job.spend.tokens,
        "cost": job.spend.cost,
        "task": job.details.task,
        "result": job.final_text,
        "files": job.files,
    }
