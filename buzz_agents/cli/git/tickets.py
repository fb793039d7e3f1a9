"""What `buzz issues`, `patches` and `pr` share: get, list, show, comment, and a new status."""

from collections.abc import Sequence
from contextlib import suppress

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected
from buzz_agents.cli.common.group import Group
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.common.paging import Span, paged
from buzz_agents.cli.git import naming, ticket_views
from buzz_agents.cli.git.naming import TICKET_HELP, Decorator
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.errors import NotFound
from buzz_core.nostr import Template
from buzz_core.protocol import mentions, tickets
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.tickets import NOUNS, MergeDetails, Ticket, TicketStatus

_STATUSES = {each.word_for(kind): each for each in TicketStatus for kind in NOUNS}

label_option = click.option("--label", "labels", multiple=True)


def add_shared_commands(group: Group, kind: Kind, own_flag: str) -> None:
    """`own_flag` is how the group's `status` names a ticket. It works beside --event."""
    noun = NOUNS[kind]
    event_option = click.option("--event", own_flag, "name", required=True, help=TICKET_HELP)

    @group.command(help=f"Print the {noun}'s event, as it was signed.")
    @event_option
    @connected
    async def get(queries: Queries, name: str) -> object:
        found = await naming.openings(queries, name)
        return await ticket_views.rows(queries, [each for each in found if each.kind == kind])

    @group.command("list", help="List those of a repository, newest first.")
    @naming.repo_options()
    @click.option("--author", metavar="MEMBER")
    @click.option("--label", hidden=kind is Kind.PATCH)
    @_status_option(kind, required=False)
    @paged(100, 500)
    @connected
    async def list_(
        queries: Queries,
        repo_id: str,
        repo_owner: str | None,
        author: str | None,
        label: str | None,
        status: str | None,
        span: Span,
    ) -> object:
        repo = await naming.repo(queries, repo_id, repo_owner)
        wanted = tickets.in_repo(repo, [kind], author and await queries.key_of(author), label)
        if status is None:
            events, cursor = await span.events(queries, wanted)
            return output.Page(await ticket_views.rows(queries, events), cursor)
        cases = await RepositoryApi(queries.http).matching(wanted)
        return span.of([ticket_views.row(x) for x in cases if x.status is _STATUSES[status]])

    @group.command(help=f"Show the {noun} as it now stands, with its comments.")
    @event_option
    @click.option("--content-only", is_flag=True, help="Print only its own text, exactly.")
    @connected
    async def show(queries: Queries, name: str, content_only: bool) -> object:
        case = await naming.case(queries, kind, name)
        if content_only:
            return output.Exact(case.ticket.event.content)
        return await ticket_views.whole(queries, case)

    @group.command(help="Add a comment. The author and each @Name in it are notified.")
    @event_option
    @click.option("--content", "--body", required=True, help="Markdown, or - to read stdin.")
    @naming.to_option
    @connected
    async def comment(queries: Queries, name: str, content: str, to: Sequence[str]) -> object:
        case, text = await naming.case(queries, kind, name), text_or_stdin(content)
        told = (await naming.common(queries, to)).to
        named = await _named_in(text, case.ticket, told, queries)
        return await RepositoryApi(queries.http).comment(case, text, [*told, *named])


def status_options(kind: Kind, own_flag: str) -> Decorator:
    return naming.stacked(
        click.option(own_flag, "--event", "name", required=True, help=TICKET_HELP),
        _status_option(kind, required=True),
        naming.repo_options(required=False),
        naming.common_options,
    )


async def set_status(
    queries: Queries,
    kind: Kind,
    text: str,
    landing: MergeDetails,
    *,
    name: str,
    status: str,
    repo_id: str | None,
    repo_owner: str | None,
    to: Sequence[str],
    euc: str | None,
    revision: str | None = None,
) -> object:
    case = await naming.case(queries, kind, name, repo_id, repo_owner)
    change = tickets.set_status(
        case.ticket.id,
        _STATUSES[status],
        text,
        repo=case.ticket.repo,
        revision=revision and await naming.ticket_id(queries, kind, revision),
        landing=landing,
        common=await naming.common(queries, [case.ticket.author, *to], euc),
    )
    return await queries.http.publish(case.after_all(change))


async def opened(queries: Queries, opening: Template) -> object:
    event = queries.http.identity.sign(opening)
    return output.receipt_with(await queries.http.publish(event), link=Ticket.parse(event).link)


def _status_option(kind: Kind, *, required: bool) -> Decorator:
    usual = "|".join(each.word_for(kind) for each in TicketStatus)
    choice = click.Choice([*_STATUSES])
    return click.option("--status", required=required, type=choice, metavar=f"[{usual}]")


async def _named_in(text: str, ticket: Ticket, told: Sequence[str], queries: Queries) -> list[str]:
    if "@" not in text:
        return []
    roster = None
    with suppress(NotFound):
        channel = (
            await RepositoryApi(queries.http).repo(ticket.repo.id, ticket.repo.owner)
        ).channel
        roster = await queries.members(channel) if channel else None
    return mentions.resolve(text, await queries.profiles(roster), told)
