from collections.abc import Sequence
from typing import Any

import click

from buzz_agents.cli.common.context import complete_channel, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.git import lookup, ticket_commands
from buzz_core.client.api.projects import ProjectApi
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.protocol.git import assignments, tickets
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

group = CommandGroup(
    "issues",
    "Report, discuss and close a repository's issues.",
    """
    create --repo-id app --title 'Login fails' --content - --label bug < report.md
    create --channel general --title 'Slow search' --content ''
    list --repo-id app --status open
    get --event ISSUE_ID
    show --event 'buzz://issue?id=…'
    comment --event ISSUE_ID --content '@Scout can you take this?'
    assign --issue ISSUE_ID --assignee Scout
    unassign --issue ISSUE_ID --assignee me
    status --issue ISSUE_ID --status resolved
    """,
)
ticket_commands.add_shared_commands(group, Kind.ISSUE)


@group.command()
@lookup.repo_options(required=False)
@click.option(
    "--channel",
    envvar="BUZZ_GIT_ORIGIN_CHANNEL_ID",
    show_envvar=True,
    help="With no --repo-id, use this channel's repository.",
    shell_complete=complete_channel,
)
@click.option("--title", "--subject", required=True)
@click.option("--content", required=True, help="Markdown, or - to read stdin.")
@ticket_commands.label_option
@lookup.to_option
@connected
async def create(
    queries: Queries,
    repo_id: str | None,
    repo_owner: str | None,
    channel: str | None,
    title: str,
    content: str,
    labels: Sequence[str],
    to: Sequence[str],
) -> object:
    """Open an issue."""
    if repo_id is not None:
        repo = await lookup.repo(queries, repo_id, repo_owner)
    elif channel and not repo_owner:
        repo = await ProjectApi(queries.http).repo_of(await queries.channel_id(channel))
    else:
        raise InvalidInput("Give --repo-id, or only --channel for that channel's repository.")
    text = text_or_stdin(content)
    notified = await ticket_commands.notified_at_opening(text, repo, to, queries)
    issue = tickets.issue(repo, title, text, labels, tickets.CommonTags(notified))
    return await ticket_commands.publish_ticket(queries, issue)


@group.command()
@ticket_commands.status_options(Kind.ISSUE)
@click.option("--content", default="", help="A remark, or - to read stdin.")
@connected
async def status(queries: Queries, content: str, **flags: Any) -> object:
    """Change the status, as its author or a maintainer."""
    text = text_or_stdin(content)
    return await ticket_commands.set_status(
        queries, Kind.ISSUE, text, tickets.MergeDetails(), **flags
    )


def _add_assignment_command(name: str, help_: str, *, assigns: bool) -> None:
    @group.command(name, help=f"{help_} Only its author or the repository's owner can name others.")
    @click.option("--issue", "--event", "ticket", required=True, help=lookup.TICKET_HELP)
    @lookup.repo_options(required=False)
    @click.option("--assignee", multiple=True, required=True, metavar="MEMBER")
    @click.option("--label", help="What the issue's history calls them. Default: their names.")
    @connected
    async def command(
        queries: Queries,
        ticket: str,
        assignee: Sequence[str],
        label: str | None,
        **repo: str | None,
    ) -> object:
        state = await lookup.ticket_state(queries, Kind.ISSUE, ticket, **repo)
        keys = dict.fromkeys([await queries.key_of(each) for each in assignee])
        if label is None:
            people = await queries.people(keys)
            names = ", ".join(people[key].name for key in keys)
            label = one_line(names, assignments.MAX_LABEL_CHARACTERS)
        note = state.assignments.change(queries.me, keys, label, assigns=assigns)
        return await queries.http.publish(note)


_add_assignment_command("assign", "Give it to members, who are notified.", assigns=True)
_add_assignment_command("unassign", "Take members off it.", assigns=False)
