from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from buzz_agents.cli.common import inputs, output
from buzz_agents.cli.common.context import PATH, complete_channel, connected, stacked
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.git import clones, lookup, review_commands, ticket_commands
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol.chat.messages import check_size
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.repos import MAX_LISTED_REFS, Refs, RepoName
from buzz_core.protocol.git.tickets import Tip
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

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
    comment --event PR_ID --file src/login.py --line 7-9 --content 'Why twice?'
    comment --event PR_ID --resolve COMMENT_ID --content 'Now once.'
    approve --event PR_ID
    merge --event PR_ID
    status --pr PR_ID --status closed
    """,
)
ticket_commands.add_shared_commands(group, Kind.PULL)
review_commands.add_review_commands(group, Kind.PULL)


@group.command("open")
@lookup.repo_options()
@click.option("--subject", "--title", required=True)
@_body_options
@_tip_options
@click.option("--branch-name", help="Default: the pushed branch that is at the commit.")
@click.option("--target-branch", metavar="BRANCH", help="To merge into. Default: the default one.")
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
    target_branch: str | None,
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
    target = (target_branch or "").removeprefix(_BRANCHES)
    refs = await RepositoryApi(queries.http).refs(repo)
    # A relay lists only so many.
    is_whole = refs and len(refs.commits) < MAX_LISTED_REFS
    if target and refs and is_whole and _BRANCHES + target not in refs.commits:
        raise NotFound(f"“{repo.id}” has no branch {one_line(target, 80)}. Push it first.")
    tip, branch = await _tip(
        queries, repo, refs, _BRANCHES + target if target else None, **proposed
    )
    notified = await ticket_commands.notified_at_opening(text, repo, to, queries)
    pull = tickets.pull(
        repo,
        subject,
        text,
        tip,
        branch=branch_name or branch,
        target_branch=target or None,
        labels=labels,
        channel=channel and await queries.channel_id(channel),
        revision_of=revision_of and await lookup.ticket_id(queries, Kind.PATCH, revision_of),
        common=tickets.CommonTags(notified, euc),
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
    refs = await RepositoryApi(queries.http).refs(pull.repo)
    tip, _ = await _tip(queries, pull.repo, refs, pull.target_ref, **proposed)
    await RepositoryApi(queries.http).check_may_change(pull)
    template = tickets.pull_update(pull.repo, pull.id, pull.author, tip, text, tags)
    return await queries.http.publish(state.dated_after_history(template))


@group.command()
@ticket_commands.event_option(Kind.PULL)
@review_commands.commit_option
@_body_options
@connected
async def merge(
    queries: Queries, name: str, commit: str, body: str | None, body_file: Path | None
) -> object:
    """Merge it on the relay, and mark it merged. It exits with 5 on a conflict."""
    text = check_size(_body(body, body_file), "remark")
    state = await lookup.ticket_state(queries, Kind.PULL, name)
    review_commands.check_commit(state, commit)
    result = await RepositoryApi(queries.http).merge(state, text)
    return {"ref": result.ref, "commit": result.commit, "link": state.ticket.link}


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
    """Change the status, as its author or a maintainer. It moves no branch: `merge` does."""
    details = tickets.MergeDetails(merge_commit=merge_commit and await _commit(merge_commit))
    return await ticket_commands.set_status(
        queries, Kind.PULL, _body(body, body_file), details, **flags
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
    queries: Queries,
    repo: RepoName,
    refs: Refs | None,
    target: str | None,
    commit: str,
    clone: Sequence[str],
    merge_base: str | None,
) -> tuple[Tip, str | None]:
    """Return the proposed commit, and the relay's branch that points at it."""
    commit = await _commit(commit)
    default, pushed = refs or ("", {})
    head = target or default
    at_commit = [ref for ref in pushed if pushed[ref] == commit and ref.startswith(_BRANCHES)]
    if refs and not (at_commit or clone):
        advice = "If it is not pushed yet, push it, or nobody can review it."
        output.write_notice("unpushed", f"No branch of “{repo.id}” is at {commit[:10]}. {advice}")
    # The target may have moved on since the clone last fetched it.
    bases = [pushed[head], f"origin/{head.removeprefix(_BRANCHES)}"] if head in pushed else []
    base = await _commit(merge_base) if merge_base else await clones.merge_base(commit, bases)
    branch = next((ref.removeprefix(_BRANCHES) for ref in at_commit if ref != head), None)
    return Tip(commit, clone or [repo.clone_url(queries.http.relay)], base), branch
