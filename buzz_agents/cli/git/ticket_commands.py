"""What `buzz issues`, `patches` and `pr` share: get, list, show, comment, and a new status."""

from collections.abc import Sequence
from contextlib import suppress

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import Decorator, connected, stacked
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_agents.cli.git import lookup, ticket_details
from buzz_agents.cli.git.lookup import SHORT_ID, TICKET_HELP
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.errors import NotFound
from buzz_core.nostr import Event, Template
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import NOUNS, MergeDetails, Ticket, TicketStatus
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import mentions

_STATUSES = {each.word_for(kind): each for each in TicketStatus for kind in NOUNS}
_OWN_FLAGS = {Kind.ISSUE: "--issue", Kind.PATCH: "--root", Kind.PULL: "--pr"}
"""How each group's `status` names a ticket. These work beside --event."""

label_option = click.option("--label", "labels", multiple=True)


def event_option(kind: Kind) -> Decorator:
    return click.option("--event", _OWN_FLAGS[kind], "name", required=True, help=TICKET_HELP)


def add_shared_commands(group: CommandGroup, kind: Kind) -> None:
    noun = NOUNS[kind]

    @group.command(help=f"Print the {noun}'s event, as it was signed.")
    @event_option(kind)
    @connected
    async def get(queries: Queries, name: str) -> object:
        found = await lookup.ticket_events(queries, name)
        return await _rows(queries, [each for each in found if each.kind == kind])

    @group.command("list", help="List those of a repository, newest first.")
    @lookup.repo_options()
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
        paging: PageRequest,
    ) -> object:
        repo = await lookup.repo(queries, repo_id, repo_owner)
        wanted = tickets.in_repo(repo, [kind], author and await queries.key_of(author), label)
        if status is None:
            events, cursor = await paging.events(queries, wanted)
            return output.ResultPage(await _rows(queries, events), cursor)
        states = await RepositoryApi(queries.http).matching(wanted)
        return paging.of([_row(x) for x in states if x.status is _STATUSES[status]])

    @group.command(help=f"Show the {noun} as it now stands, with its comments.")
    @event_option(kind)
    @click.option("--content-only", is_flag=True, help="Print only its own text, exactly.")
    @connected
    async def show(queries: Queries, name: str, content_only: bool) -> object:
        state = await lookup.ticket_state(queries, kind, name)
        if content_only:
            return output.ExactOutput(state.ticket.event.content)
        return await ticket_details.of(queries, state)

    if kind is not Kind.ISSUE:  # The others' comments are in `review_commands`.
        return

    @group.command(help="Add a comment. The author and each @Name in it are notified.")
    @event_option(kind)
    @click.option("--content", "--body", required=True, help="Markdown, or - to read stdin.")
    @lookup.to_option
    @connected
    async def comment(queries: Queries, name: str, content: str, to: Sequence[str]) -> object:
        state = await lookup.ticket_state(queries, kind, name)
        text = text_or_stdin(content)
        notified = await notified_by(text, state.ticket, to, queries)
        return await RepositoryApi(queries.http).comment(state, text, notified)


def status_options(kind: Kind) -> Decorator:
    return stacked(
        click.option(_OWN_FLAGS[kind], "--event", "name", required=True, help=TICKET_HELP),
        _status_option(kind, required=True),
        lookup.repo_options(required=False),
        lookup.common_options,
    )


async def set_status(
    queries: Queries,
    kind: Kind,
    text: str,
    merge: MergeDetails,
    *,
    name: str,
    status: str,
    repo_id: str | None,
    repo_owner: str | None,
    to: Sequence[str],
    euc: str | None,
    revision: str | None = None,
) -> object:
    state = await lookup.ticket_state(queries, kind, name, repo_id, repo_owner)
    await RepositoryApi(queries.http).check_may_change(state.ticket)
    update = tickets.set_status(
        state.ticket.id,
        _STATUSES[status],
        text,
        repo=state.ticket.repo,
        revision=revision and await lookup.ticket_id(queries, kind, revision),
        merge_details=merge,
        common=await lookup.common_tags(queries, [state.ticket.author, *to], euc),
    )
    return await queries.http.publish(state.dated_after_history(update))


async def publish_ticket(queries: Queries, opening: Template) -> object:
    event = queries.http.identity.sign(opening)
    return output.receipt_with(await queries.http.publish(event), link=Ticket.parse(event).link)


def _status_option(kind: Kind, *, required: bool) -> Decorator:
    usual = "|".join(each.word_for(kind) for each in TicketStatus)
    choice = click.Choice([*_STATUSES])
    return click.option("--status", required=required, type=choice, metavar=f"[{usual}]")


async def notified_by(text: str, ticket: Ticket, to: Sequence[str], queries: Queries) -> list[str]:
    """Return the keys of those named with --to, and with an @ in a comment."""
    return await _notified(text, ticket.repo, to, queries, skip_ambiguous=False)


async def notified_at_opening(
    text: str, repo: RepoName, to: Sequence[str], queries: Queries
) -> list[str]:
    """A ticket's text is often pasted, so a name that two members share does not stop it."""
    return await _notified(text, repo, to, queries, skip_ambiguous=True)


async def _notified(
    text: str, name: RepoName, to: Sequence[str], queries: Queries, *, skip_ambiguous: bool
) -> list[str]:
    named = (await lookup.common_tags(queries, to)).to
    if "@" not in text:
        return [*named]
    roster = None
    with suppress(NotFound):
        repo = await RepositoryApi(queries.http).repo(name.id, name.owner)
        roster = await queries.members(repo.channel) if repo.channel else None
    members = await queries.profiles(roster)
    return [*named, *mentions.resolve(text, members, named, skip_ambiguous=skip_ambiguous)]


async def _rows(queries: Queries, events: Sequence[Event]) -> Sequence[object]:
    if output.chosen_format() == "json":
        return events
    return [*map(_row, await RepositoryApi(queries.http).with_statuses(events))]


def _row(state: TicketState) -> object:
    match output.chosen_format():
        case "json":
            return state.ticket.event
        case "table":
            return ticket_details.summary(state) | {"id": state.ticket.id[:SHORT_ID]}
    return ticket_details.summary(state) | {"link": state.ticket.link}
