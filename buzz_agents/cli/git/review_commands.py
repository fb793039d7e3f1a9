"""`comment` and `approve`, for patches and pull requests."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.comment_options import check_alone, comment_options
from buzz_agents.cli.common.context import connected, stacked
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.inputs import text_or_stdin
from buzz_agents.cli.git import lookup, ticket_commands
from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.errors import Conflict, InvalidInput
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.reviews import Anchor, Remark, Verdict
from buzz_core.review.discussion import Discussion

_content_option = click.option(
    "--content", "--body", default="", help="Markdown, or - to read stdin."
)
commit_option = click.option(
    "--commit", default="", help="The start of the id that you have read. Any other is refused."
)


def add_review_commands(group: CommandGroup, kind: Kind) -> None:
    event_option = ticket_commands.event_option(kind)
    # A patch never changes.
    read_option = stacked(*[commit_option] if kind is Kind.PULL else [])

    @group.command()
    @event_option
    @_content_option
    @comment_options
    @click.option("--hold", is_flag=True, help="Do not notify the author: more will follow.")
    @read_option
    @lookup.to_option
    @connected
    async def comment(
        queries: Queries,
        name: str,
        content: str,
        path: str | None,
        lines: str | None,
        is_old: bool,
        reply_to: str | None,
        resolve: str | None,
        delete: str | None,
        request_changes: bool,
        hold: bool,
        to: Sequence[str],
        commit: str = "",
    ) -> object:
        """Comment on lines, or on all of it. The author and each @Name in it are notified."""
        if delete is not None:
            check_alone(delete, path, lines, reply_to, resolve, request_changes, content)
            return await _delete(queries, await lookup.ticket_state(queries, kind, name), delete)
        places = sum(map(bool, (path or lines or is_old, reply_to, resolve)))
        if places > 1 or ((path or lines or is_old) and not (path and lines)):
            raise InvalidInput(
                "Give --file with --line, or --reply-to, or --resolve, or none of them."
            )
        text = text_or_stdin(content)
        if not (text.strip() or resolve or (request_changes and not places)):
            raise InvalidInput("The comment is empty. Give --content.")
        state = await lookup.ticket_state(queries, kind, name)
        check_commit(state, commit)
        remark = Remark(
            text,
            state.version,
            await _anchor(queries, state, path, lines, is_old) if path and lines else None,
            _discussion(state).comment_named(named).id if (named := reply_to or resolve) else "",
            True if resolve else None,
            Verdict.CHANGES_REQUESTED if request_changes else None,
        )
        return await RepositoryApi(queries.http).remark(
            state,
            remark,
            tells_author=bool(text.strip() or request_changes) and not hold,
            to=await ticket_commands.notified_by(text, state.ticket, to, queries),
        )

    @group.command()
    @event_option
    @_content_option
    @read_option
    @lookup.to_option
    @connected
    async def approve(
        queries: Queries, name: str, content: str, to: Sequence[str], commit: str = ""
    ) -> object:
        """Sign your approval of it as it now stands."""
        text, state = text_or_stdin(content), await lookup.ticket_state(queries, kind, name)
        if not state.is_open:
            raise InvalidInput(f"It is {state.status_word}, so its review is over.")
        check_commit(state, commit)
        receipt = await RepositoryApi(queries.http).remark(
            state,
            Remark(text, state.version, verdict=Verdict.APPROVED),
            tells_author=True,
            to=await ticket_commands.notified_by(text, state.ticket, to, queries),
        )
        return output.receipt_with(receipt, commit=state.version) if state.tip else receipt


def check_commit(state: TicketState, start: str) -> None:
    if not state.version.startswith(start.strip().lower()):
        raise Conflict(f"The pull request is at {state.version[:10]}. Read what is new first.")


async def _anchor(
    queries: Queries, state: TicketState, path: str, lines: str, is_old: bool
) -> Anchor:
    # Late: they load Rich.
    from buzz_agents.cli.git.line_anchors import anchor_in
    from buzz_core.client.api.review import changes_of

    # No copy is kept, since only the client erases one when access to it ends.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        changes = await changes_of(state, queries.http, Path(folder))
        return await anchor_in(changes, path, lines, is_old=is_old)


async def _delete(queries: Queries, state: TicketState, start: str) -> object:
    api = RepositoryApi(queries.http)
    *replies, last = _discussion(state).deletions_for(start, queries.http.identity.key)
    await api.review(state, replies)
    return await api.remark(state, last, tells_author=False)


def _discussion(state: TicketState) -> Discussion:
    return Discussion.of(state.remarks, state.version, may_judge=lambda _: False)
