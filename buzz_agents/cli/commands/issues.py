from collections.abc import Sequence
from typing import Any

import click

from buzz_agents.cli.common.context import connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.git import lookup, ticket_commands
from buzz_core.client.api.queries import Queries
from buzz_core.protocol.git import tickets
from buzz_core.protocol.kinds import Kind

group = CommandGroup(
    "issues",
    "Report, discuss and close a repository's issues.",
    """
    create --repo-id app --title 'Login fails' --content - --label bug < report.md
    list --repo-id app --status open
    get --event ISSUE_ID
    show --event 'buzz://issue?id=…'
    comment --event ISSUE_ID --content '@Scout can you take this?'
    status --issue ISSUE_ID --status resolved
    """,
)
ticket_commands.add_shared_commands(group, Kind.ISSUE)


@group.command()
@lookup.repo_options()
@click.option("--title", required=True)
@click.option("--content", required=True, help="Markdown, or - to read stdin.")
@ticket_commands.label_option
@lookup.to_option
@connected
async def create(
    queries: Queries,
    repo_id: str,
    repo_owner: str | None,
    title: str,
    content: str,
    labels: Sequence[str],
    to: Sequence[str],
) -> object:
    """Open an issue."""
    repo = await lookup.repo(queries, repo_id, repo_owner)
    tags = await lookup.common_tags(queries, to)
    issue = tickets.issue(repo, title, text_or_stdin(content), labels, tags)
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
