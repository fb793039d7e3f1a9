"""The flags that name a repository or a ticket (an issue, patch or PR), and their lookups."""

import re
from collections.abc import Sequence

import click

from buzz_agents.cli.common.context import Decorator, stacked
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.git.repos import RepoLink, RepoName
from buzz_core.protocol.git.tickets import NOUNS, CommonTags
from buzz_core.protocol.kinds import Kind

SHORT_ID = 8
GROUPS: dict[int, str] = {Kind.ISSUE: "issues", Kind.PATCH: "patches", Kind.PULL: "pr"}
REPO_HELP = "A repository's id, or a buzz:// link to anything in it."
TICKET_HELP = "Its id, the id's start, or its buzz:// link."

_ID_PREFIX = re.compile(rf"[0-9a-f]{{{SHORT_ID},63}}")

id_option = click.option("--id", "id_", required=True, help=REPO_HELP)
to_option = click.option("--to", multiple=True, metavar="MEMBER", help="Someone to notify.")


def repo_options(*, required: bool = True) -> Decorator:
    return stacked(
        click.option("--repo-id", required=required, help=REPO_HELP),
        click.option("--repo-owner", metavar="MEMBER", help="Needed only if two share the id."),
    )


common_options = stacked(
    to_option,
    click.option("--euc", metavar="COMMIT", help="The repository's earliest unique commit."),
)


async def common_tags(queries: Queries, to: Sequence[str], euc: str | None = None) -> CommonTags:
    return CommonTags([await queries.key_of(each) for each in to], euc)


def link_in(text: str) -> RepoLink | None:
    link = RepoLink.first_in(text)
    if link is None and "buzz://" in text:
        raise InvalidInput("That link is not whole. Put it in quotes, since a shell cuts it at &.")
    return link


async def announcement(queries: Queries, name: str, owner: str | None = None) -> Event:
    link_in(name)  # Raises if the link is cut off.
    key = await queries.key_of(owner) if owner else None
    try:
        return await RepositoryApi(queries.http).announcement(name, key)
    except NotFound as missing:
        raise NotFound(
            f"{missing} `buzz repos list --all` lists them. "
            "One in a private channel shows only to that channel's members."
        ) from None


async def repo(queries: Queries, name: str, owner: str | None = None) -> RepoName:
    found = RepoName.in_event(await announcement(queries, name, owner))
    assert found, "an announcement names its repository"
    return found


async def ticket_events(queries: Queries, name: str) -> list[Event]:
    """Return the opening event of the ticket with this id, id prefix or link, if there is one."""
    link = link_in(name)
    id_ = link.event if link else name.strip().lower()
    if is_hex_id(id_):
        return await queries.http.query(Filter(ids=[id_], kinds=[*NOUNS]))
    if not _ID_PREFIX.fullmatch(id_):
        raise InvalidInput(
            "That names no issue, patch or pull request. Give its link, its id, or at least the "
            f"first {SHORT_ID} digits of the id, as `list` shows them."
        )
    everything = await queries.http.query_all(Filter(kinds=[*NOUNS]))
    found = [event for event in everything if event.id.startswith(id_)]
    if len(found) > 1:
        raise InvalidInput(f"{len(found)} ids start with {id_}. Give the whole id.")
    return found


async def ticket_id(queries: Queries, kind: Kind, name: str) -> str:
    found = await ticket_events(queries, name)
    if not found:
        raise NotFound(
            f"There is no such {NOUNS[kind]} that you can see. "
            f"`buzz {GROUPS[kind]} list` lists them."
        )
    if found[0].kind != kind:
        raise InvalidInput(f"That is no {NOUNS[kind]}. Use `buzz {GROUPS[found[0].kind]}`.")
    return found[0].id


async def ticket_state(
    queries: Queries,
    kind: Kind,
    name: str,
    repo_id: str | None = None,
    repo_owner: str | None = None,
) -> TicketState:
    """A ticket names its own repository, so one that is given is only checked."""
    found = await RepositoryApi(queries.http).get_ticket(await ticket_id(queries, kind, name))
    own = found.ticket.repo
    if (repo_id or repo_owner) and await repo(queries, repo_id or own.id, repo_owner) != own:
        raise InvalidInput(f"That {NOUNS[kind]} is in “{own.id}”. Leave out the repository.")
    return found
