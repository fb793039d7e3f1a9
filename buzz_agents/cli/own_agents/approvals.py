"""`buzz agents approvals`: what your agents wait to be allowed, for an owner with no window."""

import time

import click
import msgspec

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected
from buzz_core.client.api.queries import Queries
from buzz_core.client.state.people import People
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.agents.directory import CommandVerb, OwnerCommand
from buzz_core.protocol.agents.questions import QuestionField
from buzz_core.text import one_line
from buzz_core.visible import numbered_rows, visible

_WISHES = {ApprovalKind.PLAN: "has a plan for you", ApprovalKind.QUESTION: "has a question"}


@click.command("approvals")
@connected
async def list_approvals(queries: Queries) -> object:
    """Show each request that waits for you, whole, and then the command that allows it."""
    since = int(time.time()) - approvals.MAX_WAIT_SECONDS
    events = await queries.http.query_all(approvals.addressed_to(queries.me, since))
    people = await queries.people()
    decrypted = (Approval.decrypt(event, queries.http.identity.keys) for event in events[::-1])
    waiting = [x for x in decrypted if x and x.is_pending and people[x.agent].owner == queries.me]
    if not output.is_table():
        return [*map(_row, waiting)]
    texts = [await _text(approval, people, queries) for approval in waiting]
    return "\n\n".join(texts) or "No request is waiting for you."


def _row(approval: Approval) -> dict[str, object]:
    return {
        "agent": approval.agent,
        "asked_by": approval.asked_by,
        "channel": approval.channel,
        "thread_root": approval.thread_root,
        "kind": approval.kind,
        "title": approval.title,
        "action": "\n".join(map(visible, approval.action.split("\n"))),
        "arguments": "\n".join(map(visible, approval.arguments.split("\n"))),
        "fields": msgspec.to_builtins(approval.fields),
        "expires_at": approval.expires_at,
        "id": approval.id,
    }


async def _text(approval: Approval, people: People, queries: Queries) -> str:
    channel = await queries.channel(approval.channel)
    where = "a direct message" if channel.participants else f"#{channel.label}"
    asker = f" by {people[approval.asked_by].name}" if approval.asked_by else ""
    wish = _WISHES.get(approval.kind) or f"wants to {one_line(approval.title, 40)}"
    lines = [
        f"{people[approval.agent].name} {wish}.",
        f"Asked{asker} in {where}, thread {approval.thread_root[:8]}.",
        *numbered_rows(approval.action),
    ]
    if approval.arguments:
        lines += ["Its other arguments:", *numbered_rows(approval.arguments)]
    allow = OwnerCommand(CommandVerb.ALLOW, approval.id)
    deny = OwnerCommand(CommandVerb.DENY, approval.public_id)
    if approval.fields:
        form = "\n".join(map(_field_text, approval.fields))
        lines += ["Its form:", *numbered_rows(form)]
        lines.append(f"Answer it in buzz-tui. To decline it, send this there: {deny}")
    elif approval.kind is ApprovalKind.PLAN:
        lines.append(f"To reject it, send this there: {deny}")
        lines.append(f"To approve it, send this there: {allow}")
    else:
        lines.append(f"To allow it, send this there: {allow}")
    return "\n".join(lines)


def _field_text(field: QuestionField) -> str:
    values = " | ".join(each.name for each in field.values)
    title = f"{field.title} (required)" if field.is_required else field.title
    return ": ".join(filter(None, (title, field.description, values)))
