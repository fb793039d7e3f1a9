"""What has happened to a pull request, on GitHub, on this relay or on another host."""

import asyncio
from typing import NamedTuple

from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.landing import branch_status, gh
from buzz_agents.landing.github import Comment, GitHubRepository, RemoteCheck
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Refused
from buzz_core.protocol.git.repos import RepoLink
from buzz_core.protocol.git.tickets import TicketStatus
from buzz_core.protocol.reviews import MAX_TEXT_CHARACTERS, PostedRemark, Verdict
from buzz_core.protocol.tasks.checks import CheckState
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.text import counted, one_line

_VERBS = {Verdict.APPROVED: "approved", Verdict.CHANGES_REQUESTED: "requested changes to"}
_GITHUBS_VERDICTS = {"APPROVED": Verdict.APPROVED, "CHANGES_REQUESTED": Verdict.CHANGES_REQUESTED}


class NewsItem(NamedTuple):
    id: str
    heading: str
    text: str = ""
    asks_for_work: bool = False
    is_failure: bool = False


class PullRequestNews(NamedTuple):
    url: str
    has_ended: bool
    is_merged: bool
    items: list[NewsItem]
    checks: CheckState | None = None
    lacks_commit: bool = False
    """Whether it was merged without the landing's commit."""


async def of(task: AgentTask, landing: Landing, client: LiveClient) -> PullRequestNews | None:
    """Return `None` until this relay has the landing's pull request."""
    if link := RepoLink.first_in(landing.relay_repo):
        owner = task.record.owner
        state = await RepositoryApi(client.http).pull_from(link.repo, owner, landing.branch)
        if state is None or landing.commit not in state.commits:
            return None
        people = client.state.people
        items = (_of_remark(each, people[each.author].name) for each in state.remarks)
        is_merged = state.status is TicketStatus.DONE
        return PullRequestNews(
            state.ticket.link, not state.is_open, is_merged, [*filter(None, items)]
        )
    if found := GitHubRepository.of_pull(landing.url):
        return await asyncio.to_thread(_on_github, *found, landing.commit)
    is_merged = await asyncio.to_thread(branch_status.is_merged, task.checkout, landing)
    return PullRequestNews(landing.url, is_merged, is_merged, [])


def _on_github(repository: GitHubRepository, number: int, commit: str) -> PullRequestNews:
    if not gh.is_signed_in(repository.host):
        raise Refused(f"gh is not signed in to {repository.host}. Run `gh auth login`.")
    pull = repository.pull(number)
    items = [*filter(None, map(_of_comment, repository.comments_on(number)))]
    try:
        checks = repository.checks_on(pull.head.sha)
    except Refused as error:  # A token may be allowed to read pull requests, and not checks.
        checks = []
        items.append(NewsItem("checks", f"Its checks on GitHub could not be read. {error}"))
    items += (_of_failure(each, pull.head.sha) for each in checks if each.has_passed is False)
    outcomes = {each.has_passed for each in checks}
    state = None
    if outcomes == {True}:
        state = CheckState.PASSED
        items.append(NewsItem(pull.head.sha, f"On GitHub, {counted(len(checks), 'check')} passed."))
    elif outcomes:
        state = CheckState.FAILED if False in outcomes else CheckState.RUNNING
    is_merged = bool(pull.merged_at)
    lacks = is_merged and commit != pull.head.sha and commit not in repository.commits_in(number)
    return PullRequestNews(pull.html_url, pull.state != "open", is_merged, items, state, lacks)


def _of_failure(check: RemoteCheck, commit: str) -> NewsItem:
    heading, text = f"On GitHub, the check {check.name} fails.", check.details[:MAX_TEXT_CHARACTERS]
    return NewsItem(f"{commit} {check.name}", heading, text, asks_for_work=True, is_failure=True)


def _of_comment(comment: Comment) -> NewsItem | None:
    line = comment.line or comment.original_line
    place = comment.path + (f":{line}" if line else "")
    who, verdict = f"On GitHub, {comment.author}", _GITHUBS_VERDICTS.get(comment.state)
    return _said(comment.node_id, who, place, comment.body or "", verdict)


def _of_remark(posted: PostedRemark, name: str) -> NewsItem | None:
    remark = posted.remark
    return _said(posted.id, name, str(remark.anchor or ""), remark.text, remark.verdict)


def _said(id_: str, who: str, place: str, text: str, verdict: Verdict | None) -> NewsItem | None:
    if not (text := text.strip()[:MAX_TEXT_CHARACTERS]) and verdict is None:
        return None
    what = (
        f"{_VERBS[verdict] if verdict else 'commented on'} {one_line(place) or 'the pull request'}"
    )
    start = one_line(text, 300)
    heading, rest = f"{who} {what}" + (f": {start}" if text else "."), "" if start == text else text
    return NewsItem(
        id_, heading, rest, asks_for_work=bool(text) and verdict is not Verdict.APPROVED
    )
