"""An issue, a patch or a pull request in each of the three formats."""

import textwrap
from collections.abc import Sequence
from datetime import datetime

from buzz_agents.cli.common import output
from buzz_agents.cli.git.naming import SHORT_ID
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi, TicketState, TicketUpdate
from buzz_core.nostr import Event
from buzz_core.protocol.kinds import STATUS_KINDS, Kind
from buzz_core.protocol.tickets import TicketStatus, Tip
from buzz_core.text import printable


async def rows(queries: Queries, events: Sequence[Event]) -> Sequence[object]:
    if output.chosen_format() == "json":
        return events
    return [*map(row, await RepositoryApi(queries.http).with_statuses(events))]


def row(case: TicketState) -> object:
    match output.chosen_format():
        case "json":
            return case.ticket.event
        case "table":
            return _summary(case) | {"id": case.ticket.id[:SHORT_ID]}
    return _summary(case) | {"link": case.ticket.link}


async def whole(queries: Queries, case: TicketState) -> object:
    if output.chosen_format() == "table":
        return await _page(queries, case)
    ticket = case.ticket
    return {
        **_summary(case),
        "link": ticket.link,
        "repo_id": ticket.repo.id,
        "repo_owner": ticket.repo.owner,
        **_proposal(case),
        "content": ticket.event.content,
        "history": [_step(event, case) for event in case.history],
    }


def _summary(case: TicketState) -> dict[str, object]:
    ticket = case.ticket
    return {
        "id": ticket.id,
        "status": case.status_word,
        "title": ticket.title,
        "labels": ticket.labels,
        "pubkey": ticket.author,
        "created_at": ticket.event.created_at,
    }


def _proposal(case: TicketState) -> dict[str, object]:
    if not (tip := case.tip):
        return {}
    where = {"branch_name": case.ticket.branch or None, "clone": tip.clone}
    return {"commit": tip.commit, "merge_base": tip.merge_base, **where}


def _step(event: Event, case: TicketState) -> dict[str, object]:
    deed: dict[str, object] = {"type": "comment"}
    if event.kind in STATUS_KINDS:
        deed = {"type": "status", "status": TicketStatus.of(event).word_for(case.ticket.event.kind)}
    elif event.kind == Kind.PULL_UPDATE:
        deed = {"type": "update", "commit": (tip := Tip.parse(event)) and tip.commit}
    when = {"pubkey": event.pubkey, "created_at": event.created_at}
    return {"id": event.id, **deed, **when, "content": event.content}


async def _page(queries: Queries, case: TicketState) -> str:
    ticket, tip = case.ticket, case.tip
    people = await queries.people()

    def told(step: TicketUpdate) -> str:
        when = f"{datetime.fromtimestamp(step.created_at):%Y-%m-%d %H:%M}"
        # Indented, nobody's text can pass for another's heading.
        text = textwrap.indent(printable(step.text).strip("\n"), "    ")
        return f"{when}  {people[step.author].name} {step.deed or 'commented'}\n{text}".rstrip()

    facts = [case.status_word, f"{ticket.noun} in {ticket.repo.id}", *ticket.labels]
    heading = [ticket.title, " · ".join(facts), ticket.link]
    heading += [f"{ticket.branch or 'Its tip'} is at {tip.commit}"] if tip else []
    opening = TicketUpdate(
        ticket.author, ticket.event.created_at, "opened it", ticket.event.content
    )
    return "\n\n".join(["\n".join(heading), *map(told, [opening, *case.steps])])
