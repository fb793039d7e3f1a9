"""What `buzz issues`, `patches` and `pr` share: get, list, show, comment, and a new status."""

from collections.abc import Sequence
from contextlib import suppress

import click

from buzz_agents.cli import naming, output, ticket_views
from buzz_agents.cli.call import connected
from buzz_agents.cli.group import Group
from buzz_agents.cli.inputs import text_or_stdin
from buzz_agents.cli.naming import TICKET_HELP, Decorator
from buzz_agents.cli.paging import Span, paged
from buzz_core.client.forge import Forge
from buzz_core.client.lookup import Lookup
from buzz_core.errors import NotFound
from buzz_core.nostr import Template
from buzz_core.protocol import mentions, tickets
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.tickets import NOUNS, Landing, Status, Ticket

_STATUSES = {each.word_for(kind): each for each in Status for kind in NOUNS}

label_option = click.option("--label", "labels", multiple=True)


def add_shared_commands(group: Group, kind: Kind, own_flag: str) -> None:
    """`own_flag` is how the group's `status` names a ticket. It works beside --event."""
    noun = NOUNS[kind]
    event_option = click.option("--event", own_flag, "name", required=True, help=TICKET_HELP)

    @group.command(help=f"Print the {noun}'s event, as it was signed.")
    @event_option
    @connected
    async def get(lookup: Lookup, name: str) -> object:
        found = await naming.openings(lookup, name)
        return await ticket_views.rows(lookup, [each for each in found if each.kind == kind])

    @group.command("list", help="List those of a repository, newest first.")
    @naming.repo_options()
    @click.option("--author", metavar="MEMBER")
    @click.option("--label", hidden=kind is Kind.PATCH)
    @_status_option(kind, required=False)
    @paged(100, 500)
    @connected
    async def list_(
        lookup: Lookup,
        repo_id: str,
        repo_owner: str | None,
        author: str | None,
        label: str | None,
        status: str | None,
        span: Span,
    ) -> object:
        repo = await naming.repo(lookup, repo_id, repo_owner)
        wanted = tickets.in_repo(repo, [kind], author and await lookup.key_of(author), label)
        if status is None:
            events, cursor = await span.events(lookup, wanted)
            return output.Page(await ticket_views.rows(lookup, events), cursor)
        cases = await Forge(lookup.bridge).matching(wanted)
        return span.of([ticket_views.row(x) for x in cases if x.status is _STATUSES[status]])

    @group.command(help=f"Show the {noun} as it now stands, with its comments.")
    @event_option
    @click.option("--content-only", is_flag=True, help="Print only its own text, exactly.")
    @connected
    async def show(lookup: Lookup, name: str, content_only: bool) -> object:
        case = await naming.case(lookup, kind, name)
        if content_only:
            return output.Exact(case.ticket.event.content)
        return await ticket_views.whole(lookup, case)

    @group.command(help="Add a comment. The author and each @Name in it are notified.")
    @event_option
    @click.option("--content", "--body", required=True, help="Markdown, or - to read stdin.")
    @naming.to_option
    @connected
    async def comment(lookup: Lookup, name: str, content: str, to: Sequence[str]) -> object:
        case, text = await naming.case(lookup, kind, name), text_or_stdin(content)
        told = (await naming.common(lookup, to)).to
        named = await _named_in(text, case.ticket, told, lookup)
        return await Forge(lookup.bridge).comment(case, text, [*told, *named])


def status_options(kind: Kind, own_flag: str) -> Decorator:
    return naming.stacked(
        click.option(own_flag, "--event", "name", required=True, help=TICKET_HELP),
        _status_option(kind, required=True),
        naming.repo_options(required=False),
        naming.common_options,
    )


async def set_status(
    lookup: Lookup,
    kind: Kind,
    text: str,
    landing: Landing,
    *,
    name: str,
    status: str,
    repo_id: str | None,
    repo_owner: str | None,
    to: Sequence[str],
    euc: str | None,
    revision: str | None = None,
) -> object:
    case = await naming.case(lookup, kind, name, repo_id, repo_owner)
    change = tickets.set_status(
        case.ticket.id,
        _STATUSES[status],
        text,
        repo=case.ticket.repo,
        revision=revision and await naming.ticket_id(lookup, kind, revision),
        landing=landing,
        common=await naming.common(lookup, [case.ticket.author, *to], euc),
    )
    return await lookup.bridge.publish(case.after_all(change))


async def opened(lookup: Lookup, opening: Template) -> object:
    event = lookup.bridge.identity.sign(opening)
    return output.receipt_with(await lookup.bridge.publish(event), link=Ticket.parse(event).link)


def _status_option(kind: Kind, *, required: bool) -> Decorator:
    usual = "|".join(each.word_for(kind) for each in Status)
    choice = click.Choice([*_STATUSES])
    return click.option("--status", required=required, type=choice, metavar=f"[{usual}]")


async def _named_in(text: str, ticket: Ticket, told: Sequence[str], lookup: Lookup) -> list[str]:
    if "@" not in text:
        return []
    roster = None
    with suppress(NotFound):
        channel = (await Forge(lookup.bridge).repo(ticket.repo.id, ticket.repo.owner)).channel
        roster = await lookup.members(channel) if channel else None
    return mentions.resolve(text, await lookup.profiles(roster), told)
