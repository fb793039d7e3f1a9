import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from buzz_agents.cli.common import inputs
from buzz_agents.cli.common.context import PATH, connected
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.git import lookup, review_commands, ticket_commands
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.protocol.git import tickets
from buzz_core.protocol.kinds import Kind

_COMMITTER = re.compile(r"([^|]*)\|([^|]*)\|([0-9]+)\|([+-]?[0-9]+)")
_COLOURED = re.compile(r"^\x1b\[[0-9;]*m(?:diff --git|From) ", re.MULTILINE)
_APPLIED = re.compile(r"([0-9a-f]{64})(?::(.*?)(?::([0-9a-f]{64}))?)?")

group = CommandGroup(
    "patches",
    "Propose a change as a patch, which needs no right to push.",
    """
    send --repo-id app --root --patch-file 0001-fix-login.patch
    list --repo-id app --status open
    get --event PATCH_ID
    show --event PATCH_ID --content-only | git am --keep-cr
    comment --event PATCH_ID --content 'It needs a test.'
    comment --event PATCH_ID --file src/login.py --line 7-9 --content 'Why twice?'
    approve --event PATCH_ID
    status --root PATCH_ID --status merged
    """,
)
ticket_commands.add_shared_commands(group, Kind.PATCH)
review_commands.add_review_commands(group, Kind.PATCH)


@group.command()
@lookup.repo_options()
@click.option(
    "--patch-file", required=True, type=PATH, help="From `git format-patch`, or - to read stdin."
)
@click.option("--root", is_flag=True, help="It starts a series.")
@click.option("--root-revision", is_flag=True, help="It starts a new version of a series.")
@click.option("--reply-to", metavar="PATCH", help="The patch before it, or the one it revises.")
@click.option("--commit", help="The whole id of the commit that it holds.")
@click.option("--parent-commit")
@click.option("--commit-pgp-sig")
@click.option("--committer", metavar="'NAME|ADDRESS|SECONDS|ZONE_MINUTES'")
@lookup.common_options
@connected
async def send(
    queries: Queries,
    repo_id: str,
    repo_owner: str | None,
    patch_file: Path,
    reply_to: str | None,
    committer: str | None,
    to: Sequence[str],
    euc: str | None,
    **fields: Any,
) -> object:
    """Send one patch, of at most 60 KiB."""
    # Line endings matter in a diff, but a byte order mark does not.
    text = inputs.file_or_stdin(patch_file, exactly=True).removeprefix("\ufeff")
    if _COLOURED.search(text):
        raise InvalidInput("Git cannot apply a patch with colours. Make it again with --no-color.")
    details = tickets.PatchDetails(
        reply_to=reply_to and await lookup.ticket_id(queries, Kind.PATCH, reply_to),
        committer=_committer(committer) if committer else (),
        **fields,
    )
    repo = await lookup.repo(queries, repo_id, repo_owner)
    patch = tickets.patch(repo, text, details, await lookup.common_tags(queries, to, euc))
    return await ticket_commands.publish_ticket(queries, patch)


@group.command()
@ticket_commands.status_options(Kind.PATCH)
@click.option("--content", default="", help="A remark, or - to read stdin.")
@click.option("--revision", metavar="PATCH", help="The first patch of the version that was taken.")
@click.option("--q", multiple=True, metavar="ID[:RELAY[:KEY]]", help="A patch that was applied.")
@click.option("--merge-commit")
@click.option("--applied-as-commit", multiple=True)
@connected
async def status(
    queries: Queries,
    content: str,
    q: Sequence[str],
    merge_commit: str | None,
    applied_as_commit: Sequence[str],
    **flags: Any,
) -> object:
    """Change the status, as its author or a maintainer."""
    applied = [*map(_applied, q)]
    merge = tickets.MergeDetails(
        merge_commit=merge_commit, commits=applied_as_commit, patches=applied
    )
    text = inputs.text_or_stdin(content)
    return await ticket_commands.set_status(queries, Kind.PATCH, text, merge, **flags)


def _committer(text: str) -> tuple[str, ...]:
    if match := _COMMITTER.fullmatch(text):
        return match.groups()
    raise InvalidInput("Write --committer like 'Ada|ada@example.com|1700000000|60'.")


def _applied(text: str) -> tuple[str, ...]:
    if link := lookup.link_in(text):
        text = link.event
    if match := _APPLIED.fullmatch(text):
        return tuple(part for part in match.groups() if part is not None)
    raise InvalidInput("--q takes a patch's link or whole id, or ID:RELAY, or ID:RELAY:KEY.")
