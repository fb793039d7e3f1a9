"""`buzz repos kept`: refs that a push overwrote or deleted, which the relay keeps."""

from collections.abc import Sequence

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_agents.cli.git import lookup
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import InvalidInput
from buzz_core.protocol.git.kept_refs import (
    MAX_LISTED,
    DropRequest,
    KeptRef,
    KeptRefQuery,
    RestoreRequest,
)
from buzz_core.protocol.git.repos import short_name

_KEPT_HELP = "A kept ref's id, from `list`. Repeat it for several."


@click.command("list")
@lookup.id_option
@click.option("--ref", help="Only those of this branch or tag.")
@paged(100, MAX_LISTED)
@connected
async def list_kept(queries: Queries, id_: str, ref: str | None, paging: PageRequest) -> object:
    """List what was overwritten or deleted in the last 30 days."""
    name = await lookup.repo(queries, id_)
    found = await RepositoryApi(queries.http).kept_refs(
        name, KeptRefQuery(ref, paging.limit, paging.cursor)
    )
    return output.ResultPage(
        [*map(_row, found.kept)] if output.is_table() else found.kept, found.cursor
    )


@click.command()
@lookup.id_option
@click.option("--kept", multiple=True, required=True, metavar="ID", help=_KEPT_HELP)
@click.option("--branch", help="Make this new branch, and leave the ref as it is.")
@connected
async def restore(queries: Queries, id_: str, kept: Sequence[str], branch: str | None) -> object:
    """Put a ref back. What it points at now is kept in turn."""
    name = await lookup.repo(queries, id_)
    done = await RepositoryApi(queries.http).restore(name, RestoreRequest([*kept], branch))
    return [{"restored": ref, "commit": commit} for ref, commit in done.restored.items()]


@click.command()
@lookup.id_option
@click.option("--kept", multiple=True, metavar="ID", help=_KEPT_HELP)
@click.option("--ref", help="All that is kept of this branch or tag.")
@click.option("--all", "everything", is_flag=True, help="Every kept ref.")
@connected
async def drop(
    queries: Queries, id_: str, kept: Sequence[str], ref: str | None, everything: bool
) -> object:
    """Erase kept refs and their commits now. It cannot be undone."""
    if sum([bool(kept), ref is not None, everything]) != 1:
        raise InvalidInput("Give one of --kept, --ref and --all.")
    name = await lookup.repo(queries, id_)
    done = await RepositoryApi(queries.http).drop(name, DropRequest([*kept], ref, everything))
    if done.still_in:
        output.write_notice(
            "still_held",
            f"Some of those commits are still in {', '.join(map(short_name, done.still_in))}. "
            "To erase them, rewrite or delete each such ref, and drop what is kept of it.",
        )
    if not done.erased:
        output.write_notice(
            "erasing", "The relay is still removing the objects. Pushes wait for that."
        )
    return done


def _row(kept: KeptRef) -> dict[str, object]:
    return {
        "kept": kept.id,
        "ref": short_name(kept.ref),
        "commit": kept.commit[:8],
        "cause": kept.cause,
        "pubkey": kept.actor,
        "created_at": kept.created_at,
    }


COMMANDS = (list_kept, restore, drop)
