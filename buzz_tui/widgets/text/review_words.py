"""A few words each on a change's checks, its reviewers, and where it has landed."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.tasks.checks import CheckRun, CheckState
from buzz_core.review.discussion import Discussion
from buzz_core.text import counted, one_line
from buzz_tui.theme import palette
from buzz_tui.widgets.text.markdown import NO_BADGE

if TYPE_CHECKING:
    from buzz_core.client.api.repositories import TicketState

CHECK_SIGNS = {
    CheckState.RUNNING: ("◐", "$secondary"),
    CheckState.FAILED: ("✗", "$error"),
    CheckState.PASSED: ("✓", "$success"),
}


def signed(state: CheckState, words: str) -> Text:
    glyph, color = CHECK_SIGNS[state]
    return Text(f"{glyph} {one_line(words, 60).translate(NO_BADGE)}", palette().of_variable(color))


def checks_of(run: CheckRun | None) -> Text:
    if run is None:
        return Text()
    if failed := run.failed:
        what = f"{failed[0] if len(failed) == 1 else f'{len(failed)} checks'} failed"
        return signed(CheckState.FAILED, f"{what} once merged" if run.is_of_a_landing else what)
    return signed(run.state, "checks")


def discussion_of(state: RelayState, ticket_state: "TicketState") -> Discussion:
    """No verdict counts from an agent, or from whoever proposed the change."""
    remarks, version = ticket_state.remarks, ticket_state.version
    discussion = Discussion.of(remarks, version, lambda key: not state.people[key].owner)
    for key in ticket_state.proposers:
        discussion.verdicts.pop(key, None)
    return discussion


def verdicts_of(state: RelayState, discussion: Discussion) -> Iterator[Text]:
    colors = palette()

    def names(keys: Sequence[str]) -> str:
        return state.people[keys[0]].name if len(keys) == 1 else f"{len(keys)} people"

    if discussion.objectors:
        yield Text(f"! changes requested by {names(discussion.objectors)}", colors.warning)
    if discussion.approvers:
        yield Text(f"✓ approved by {names(discussion.approvers)}", colors.good)
    if discussion.stale_approvers:
        yield Text(f"changed since {names(discussion.stale_approvers)} approved", colors.warning)
    if count := len(discussion.unresolved):
        yield Text(counted(count, "open comment"), colors.link)


def landing_of(task: Task) -> Iterator[Text]:
    colors, landing = palette(), task.landing
    if landing is None or (task.is_open and not task.pull_request):
        return
    if not task.pull_request:
        where = landing.into if landing.remote else f"{landing.branch} {landing.commit[:10]}"
        yield Text(f"on {one_line(where, 60)}", colors.quiet)
        reverted = f"reverted by {landing.reverted_by[:10]}" if landing.reverted_by else ""
        yield Text(reverted, colors.warning)
        return
    is_behind = landing.task_tree != task.changes.tree
    pushed = f"pushed to {one_line(landing.remote, 30)}"
    yield Text(
        f"changed since it was {pushed}" if is_behind else pushed,
        colors.warning if is_behind else colors.link,
    )
    if landing.remote_checks:
        yield signed(landing.remote_checks, "CI")
    if landing.has_feedback:
        yield Text("feedback on its pull request", colors.warning)
