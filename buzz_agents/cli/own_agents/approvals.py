"""`buzz agents approvals`, `allow` and `deny`: answer your agents' requests with no window."""

from collections.abc import Iterator

import click
import msgspec

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected
from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.api.queries import Queries
from buzz_core.client.state.approvals import AgentApprovals
from buzz_core.client.state.people import People
from buzz_core.diff_rows import exact_rows_of
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol.agents import approval_words, approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, FileChange, Scope
from buzz_core.protocol.agents.questions import QuestionField
from buzz_core.text import one_line
from buzz_core.visible import WRAPPED, folded, numbered_rows, visible

_COMMAND = "buzz --as-me agents"
_DIFF_WIDTH = 68


@click.command("approvals")
@connected
async def list_approvals(queries: Queries) -> object:
    """Show each request that waits for you, whole, and then the command that allows it."""
    people = await queries.people()
    waiting = await _waiting(queries, people)
    if not output.is_table():
        return [*map(_row, waiting)]
    texts = [await _text(approval, people, queries) for approval in waiting]
    return "\n\n".join(texts) or "No request is waiting for you."


@click.command()
@click.argument("id_", metavar="ID")
@click.option("--thread", is_flag=True, help="Also allow the like in its thread.")
@click.option("--always", is_flag=True, help="Also allow this agent the like everywhere.")
@connected
async def allow(queries: Queries, id_: str, thread: bool, always: bool) -> object:
    """Allow a request, by the id that `approvals` prints after it."""
    if thread and always:
        raise InvalidInput("Give only one of --thread and --always.")
    approval = await _find(queries, id_)
    if approval.id != id_.lower():
        raise InvalidInput(
            f"Read the request before you allow it. `{_COMMAND} approvals` shows it, and its "
            "whole id."
        )
    if approval.fields:
        raise InvalidInput("This question has a form. Answer it in buzz-tui, or deny it.")
    scope = Scope.THREAD if thread else Scope.ALWAYS if always else Scope.ONCE
    await ApprovalApi(queries.http).decide(approval, allow=True, scope=scope)
    return _result(approval, "Allowed", scope)


@click.command()
@click.argument("id_", metavar="ID")
@click.option("--reason", default="", help="The agent's model gets these words.")
@connected
async def deny(queries: Queries, id_: str, reason: str) -> object:
    """Deny a request, reject a plan, or decline a question."""
    approval = await _find(queries, id_)
    await ApprovalApi(queries.http).decide(approval, allow=False, reason=reason)
    return _result(approval, "Denied", Scope.ONCE)


COMMANDS = (list_approvals, allow, deny)


async def place_of(queries: Queries, channel_id: str, thread_root: str | None) -> str:
    try:
        channel = await queries.channel(channel_id)
        where = "a direct message" if channel.participants else f"#{channel.label}"
    except (NotFound, InvalidInput):
        where = "a channel closed to you"
    return f"{where}, thread {thread_root[:8]}" if thread_root else where


async def _waiting(queries: Queries, people: People) -> list[Approval]:
    agents = [each.key for each in people.agents() if each.owner == queries.me]
    known = AgentApprovals(queries.http.identity.keys)
    for event in await ApprovalApi(queries.http).waiting(agents):
        (known.apply_request if approvals.is_request(event) else known.apply_decision)(event)
    return known.waiting()


async def _find(queries: Queries, id_: str) -> Approval:
    waiting = await _waiting(queries, await queries.people())
    found = [each for each in waiting if id_.lower() in (each.id, each.public_id)]
    if len(found) != 1:
        what = "Several requests have the id" if found else "No request waits with the id"
        raise NotFound(f"{what} {one_line(id_, 20)}. `{_COMMAND} approvals` lists them.")
    return found[0]


def _result(approval: Approval, verb: str, scope: Scope) -> object:
    if not output.is_table():
        return {"id": approval.id, "outcome": verb.lower(), "scope": scope}
    if scope is Scope.ONCE:
        return f"{verb}."
    where = "In this thread" if scope is Scope.THREAD else "From now on"
    return f"{verb}. {where} it may {approval_words.permitted_by(approval)}"


def _row(approval: Approval) -> dict[str, object]:
    changes = [
        {"path": visible(x.path)}
        | ({"diff": _shown(x.diff)} if x.new_text is None else {"new_text": _shown(x.new_text)})
        for x in approval.changes
    ]
    return {
        "agent": approval.agent,
        "asked_by": approval.asked_by,
        "asked_at": approval.asked_at,
        "channel": approval.channel,
        "thread_root": approval.thread_root,
        "kind": approval.kind,
        "title": approval.title,
        "action": _shown(approval.action),
        "changes": changes,
        "arguments": _shown(approval.arguments),
        "fields": msgspec.to_builtins(approval.fields),
        "permits": [{"kind": x.kind, "target": visible(x.target)} for x in approval.permits],
        "expires_at": None if approval.expires_at == approvals.NEVER else approval.expires_at,
        "id": approval.id,
    }


def _shown(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


async def _text(approval: Approval, people: People, queries: Queries) -> str:
    where = await place_of(queries, approval.channel, approval.thread_root)
    asker = f" by {people[approval.asked_by].name}" if approval.asked_by else ""
    lines = [
        f"{people[approval.agent].name} {approval_words.wish_of(approval)}.",
        f"Asked{asker} in {where}.",
    ]
    if not approval_words.names_only_its_files(approval):
        lines += numbered_rows(approval.action)
    for change in approval.changes:
        lines += _change_rows(change)
    if approval.arguments:
        lines += ["Its other arguments:", *numbered_rows(approval.arguments)]
    if approval.fields:
        lines += ["Its form:", *numbered_rows("\n".join(map(_field_text, approval.fields)))]
    return "\n".join([*lines, *_ways_to_answer(approval)])


def _change_rows(change: FileChange) -> Iterator[str]:
    if change.new_text is not None:
        yield f"New file {visible(change.path)}:"
        yield from numbered_rows(change.new_text.removesuffix("\n"))
        return
    yield f"In {visible(change.path)}:"
    for row in exact_rows_of(change.diff):
        first, *rest = folded(row.text, _DIFF_WIDTH)
        yield f"{row.old or '':>4} {row.new or '':>4} {row.sign if row.is_code else ' '} {first}"
        yield from (f"{WRAPPED:>11} {each}" for each in rest)


def _ways_to_answer(approval: Approval) -> Iterator[str]:
    """The whole id comes last, after all that it allows."""
    allow, deny = f"{_COMMAND} allow {approval.id}", f"{_COMMAND} deny {approval.public_id}"
    if approval.fields:
        yield f"Answer it in buzz-tui. To decline it: {deny}"
    elif approval.kind is ApprovalKind.PLAN:
        yield from (f"To reject it:  {deny}", f"To approve it: {allow}")
    else:
        if approval.permits:
            permitted = approval_words.permitted_by(approval)
            yield f"With --thread or --always, it may {permitted}"
        yield from (f"To deny it:  {deny}", f"To allow it: {allow}")


def _field_text(field: QuestionField) -> str:
    values = " | ".join(each.name for each in field.values)
    title = f"{field.title} (required)" if field.is_required else field.title
    return ": ".join(filter(None, (title, field.description, values)))
