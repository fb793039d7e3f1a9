"""What `show` prints of an issue, a patch or a pull request."""

import textwrap
from datetime import datetime

from buzz_agents.cli.common import output
from buzz_agents.cli.git.lookup import SHORT_ID
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import TicketState, TicketUpdate
from buzz_core.nostr import Event
from buzz_core.protocol.git import reviews
from buzz_core.protocol.git.tickets import TicketStatus, Tip
from buzz_core.protocol.kinds import STATUS_KINDS, Kind
from buzz_core.protocol.reviews import Remark
from buzz_core.text import one_line, printable


async def of(queries: Queries, state: TicketState) -> object:
    if output.is_table():
        return await _as_text(queries, state)
    ticket = state.ticket
    return {
        **summary(state),
        "link": ticket.link,
        "repo_id": ticket.repo.id,
        "repo_owner": ticket.repo.owner,
        **_tip_fields(state),
        **({} if state.has_changes else {"assignees": state.assignments.assignees}),
        "content": ticket.event.content,
        "history": [_history_row(event, state) for event in state.history],
    }


def summary(state: TicketState) -> dict[str, object]:
    ticket = state.ticket
    return {
        "id": ticket.id,
        "status": state.status_word,
        "title": ticket.title,
        "labels": ticket.labels,
        "pubkey": ticket.author,
        "created_at": ticket.event.created_at,
    }


def _tip_fields(state: TicketState) -> dict[str, object]:
    tip = state.tip
    if not tip:
        return {}
    ticket = state.ticket
    branches = {"branch_name": ticket.branch or None, "target_branch": ticket.target_branch or None}
    return {"commit": tip.commit, "merge_base": tip.merge_base, **branches, "clone": tip.clone}


def _history_row(event: Event, state: TicketState) -> dict[str, object]:
    action: dict[str, object] = {"type": "comment"}
    if event.kind in STATUS_KINDS:
        word = TicketStatus.of(event).word_for(state.ticket.event.kind)
        action = {"type": "status", "status": word}
    elif event.kind == Kind.PULL_UPDATE:
        tip = Tip.parse(event)
        action = {"type": "update", "commit": tip.commit if tip else None}
    elif state.has_changes:
        action |= _remark_fields(reviews.remark_in(event).remark)
    when = {"pubkey": event.pubkey, "created_at": event.created_at}
    return {"id": event.id, **action, **when, "content": event.content}


def _remark_fields(remark: Remark) -> dict[str, object]:
    """Only those that it has."""
    fields: dict[str, object] = {}
    if anchor := remark.anchor:
        lines = {"line": anchor.line, "last_line": anchor.last_line}
        fields = {"file": anchor.path, **lines, "side": "old" if anchor.is_old else "new"}
    fields |= {"reply_to": remark.reply_to or None, "resolves": remark.resolves}
    fields |= {"verdict": remark.verdict, "commit": remark.version or None}
    return {name: value for name, value in fields.items() if value is not None}


def _references(event: Event, state: TicketState) -> str:
    """The ids that --reply-to takes, and the commit whose lines a comment counts."""
    if event.kind != Kind.NOTE or not state.has_changes:
        return ""
    remark = reviews.remark_in(event).remark
    parts = [f"comment {event.id[:SHORT_ID]}"] if remark.anchor else []
    parts += [f"under {one_line(remark.reply_to[:SHORT_ID])}"] if remark.reply_to else []
    if (remark.anchor or remark.verdict) and state.tip and remark.version != state.version:
        parts.append(f"of the earlier commit {one_line(remark.version[:10])}".strip())
    return f" ({', '.join(parts)})" if parts else ""


async def _as_text(queries: Queries, state: TicketState) -> str:
    ticket = state.ticket
    tip = state.tip
    people = await queries.people()

    def describe(step: TicketUpdate, references: str = "") -> str:
        when = f"{datetime.fromtimestamp(step.created_at):%Y-%m-%d %H:%M}"
        # Indented, so that a comment cannot pass for someone else's heading.
        text = textwrap.indent(printable(step.text).strip("\n"), "    ")
        what = f"{people[step.author].name} {step.action or 'commented'}{references}"
        return f"{when}  {what}\n{text}".rstrip()

    facts = [state.status_word, f"{ticket.noun} in {ticket.repo.id}", *ticket.labels]
    heading = [ticket.title, " · ".join(facts), ticket.link]
    if not state.has_changes and (assignees := state.assignments.assignees):
        heading.append(f"Assigned to {', '.join(people[key].name for key in assignees)}")
    if tip:
        heading.append(f"{ticket.branch or 'Its tip'} is at {tip.commit}")
    if tip and ticket.target_branch:
        heading.append(f"It is for {ticket.target_branch}")
    opening = TicketUpdate(
        ticket.author, ticket.event.created_at, "opened it", ticket.event.content
    )
    steps = map(describe, state.steps, (_references(event, state) for event in state.history))
    return "\n\n".join(["\n".join(heading), describe(opening), *steps])
