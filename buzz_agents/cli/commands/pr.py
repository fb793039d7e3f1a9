from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import PATH, complete_channel, connected, stacked
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.git import clones, lookup, ticket_commands
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import InvalidInput
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Tip
from buzz_core.protocol.kinds import Kind

_BRANCHES = "refs/heads/"

_body_options = stacked(
    click.option("--body", help="Markdown, or - to read stdin."),
    click.option("--body-file", type=PATH, help="A file that holds it."),
)
_tip_options = stacked(
    click.option("--commit", required=True, help="A whole id or, in a clone, a name such as HEAD."),
    click.option(
        "--clone", multiple=True, metavar="URL", help="Where to fetch it. Default: this relay."
    ),
    click.option("--merge-base", metavar="COMMIT", help="In a clone, it is worked out."),
)

group = CommandGroup(
    "pr",
    "Ask for a pushed branch to be reviewed and merged.",
    """
    open --repo-id app --subject 'Fix the login' --commit HEAD --body 'With a test.'
    update --pr PR_ID --commit HEAD
    list --repo-id app --status open
    get --event PR_ID
    show --event 'buzz://pr?id=…'
    comment --event PR_ID --content 'Looks right.'
    status --pr PR_ID --status merged --merge-commit HEAD
    """,
)
ticket_commands.add_shared_commands(group, Kind.PULL)


@group.command("open")
@lookup.repo_options()
@click.option("--subject", "--title", required=True)
@_body_options
@_tip_options
@click.option("--branch-name", help="Default: the pushed branch that is at the commit.")
@ticket_commands.label_option
@click.option("--channel", help="Where it was asked for.", shell_complete=complete_channel)
@click.option("--revision-of", metavar="PATCH", help="A patch that it takes the place of.")
@lookup.common_options
@connected
async def open_(
    queries: Queries,
    repo_id: str,
    repo_owner: str | None,
    subject: str,
    body: str | None,
    body_file: Path | None,
    branch_name: str | None,
    labels: Sequence[str],
    channel: str | None,
    revision_of: str | None,
    to: Sequence[str],
    euc: str | None,
    **proposed: Any,
) -> object:
    """Open a pull request. Push its branch first."""
    text = _body(body, body_file)
    repo = await lookup.repo(queries, repo_id, repo_owner)
    tip, branch = await _tip(queries, repo, **proposed)
    pull = tickets.pull(
        repo,
        subject,
        text,
        tip,
        branch=branch_name or branch,
        labels=labels,
        channel=channel and await queries.channel_id(channel),
        revision_of=revision_of and await lookup.ticket_id(queries, Kind.PATCH, revision_of),
        common=await lookup.common_tags(queries, to, euc),
    )
    return await ticket_commands.publish_ticket(queries, pull)


@group.command()
@click.option("--pr", "--event", "name", required=True, help=lookup.TICKET_HELP)
@_tip_options
@_body_options
@lookup.repo_options(required=False)
@click.option("--pr-author", metavar="MEMBER", help="Not needed. If given, it is checked.")
@lookup.common_options
@connected
async def update(
    queries: Queries,
    name: str,
    body: str | None,
    body_file: Path | None,
    repo_id: str | None,
    repo_owner: str | None,
    pr_author: str | None,
    to: Sequence[str],
    euc: str | None,
    **proposed: Any,
) -> object:
    """Propose a newer commit, once it is pushed."""
    text = _body(body, body_file)
    state = await lookup.ticket_state(queries, Kind.PULL, name, repo_id, repo_owner)
    pull = state.ticket
    tags = await lookup.common_tags(queries, to, euc)
    if pr_author and await queries.key_of(pr_author) != pull.author:
        raise InvalidInput("Someone else opened that pull request. Leave out --pr-author.")
    tip, _ = await _tip(queries, pull.repo, **proposed)
    template = tickets.pull_update(pull.repo, pull.id, pull.author, tip, text, tags)
    return await queries.http.publish(state.dated_after_history(template))


@group.command()
@ticket_commands.status_options(Kind.PULL)
@_body_options
@click.option("--merge-commit", help="A whole id or, in a clone, a name such as HEAD.")
@connected
async def status(
    queries: Queries,
    body: str | None,
    body_file: Path | None,
    merge_commit: str | None,
    **flags: Any,
) -> object:
    """Change the status, as its author or a maintainer. Merging itself is done with git."""
    merge = tickets.MergeDetails(merge_commit=merge_commit and await _commit(merge_commit))
    return await ticket_commands.set_status(
        queries, Kind.PULL, _body(body, body_file), merge, **flags
    )


def _body(text: str | None, file: Path | None) -> str:
    if text is not None and file:
        raise InvalidInput("Give --body or --body-file, not both.")
    return inputs.file_or_stdin(file) if file else inputs.text_or_stdin(text or "")


async def _commit(name: str) -> str:
    try:
        return tickets.checked_commit(name)
    except InvalidInput:
        return await clones.resolve_commit(name)


async def _tip(
    queries: Queries, repo: RepoName, commit: str, clone: Sequence[str], merge_base: str | None
) -> tuple[Tip, str | None]:
    """Return the proposed commit, and the relay's branch that points at it."""
    commit = await _commit(commit)
    refs = await RepositoryApi(queries.http).refs(repo)
    head, pushed = refs or ("", {})
    at_commit = [ref for ref in pushed if pushed[ref] == commit and ref.startswith(_BRANCHES)]
    if refs and not (at_commit or clone):
        advice = "If it is not pushed yet, push it, or nobody can review it."
        output.write_notice("unpushed", f"No branch of “{repo.id}” is at {commit[:10]}. {advice}")
    # The default branch may have moved on since the clone last fetched it.
    bases = [pushed[head], f"origin/{head.removeprefix(_BRANCHES)}"] if head in pushed else []
    base = await _commit(merge_base) if merge_base else await clones.merge_base(commit, bases)
    branch = next((ref.removeprefix(_BRANCHES) for ref in at_commit if ref != head), None)
    return Tip(commit, clone or [repo.clone_url(queries.http.relay)], base), branch
