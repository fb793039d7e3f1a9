"""Open a landed task's pull request, and bring its checks, comments and end back to the thread.

Nothing from there starts a turn: on a public repository, anyone can comment.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.review import github_issues, pull_news
from buzz_agents.harness.review.pull_news import PullRequestNews
from buzz_agents.harness.tasks import landed
from buzz_agents.harness.tasks.controls import TaskControls
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_agents.landing.github import GitHubRepository
from buzz_agents.landing.remotes import Settings
from buzz_core.client.live_client import LiveClient
from buzz_core.client.transport import git_logins
from buzz_core.errors import BuzzError, Conflict, Refused
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.text import counted

log = logging.getLogger(__name__)

_QUIET_SHARE, _LONGEST_SECONDS = 0.1, 600
"""It looks again after this share of the time for which a pull request has had no news."""
_MAX_NOTES, _MAX_KEPT = 20, 50
_FAILURES_TO_TELL = 3
"""Fewer in a row are usually the network's, and pass."""


@dataclass
class _WatchedPullRequest:
    task: AgentTask
    news_at: float
    looked_at: float = 0
    failures: int = 0
    """In a row."""


@dataclass(kw_only=True)
class PullRequests:
    config: HarnessConfig
    client: LiveClient
    registry: TaskRegistry
    reporter: TaskReporter
    turns: TaskTurns
    controls: TaskControls

    def __post_init__(self) -> None:
        self._watched: dict[str, _WatchedPullRequest] = {}

    def login_for(self, url: str) -> Settings:
        """On this relay the agent signs in, since the owner's key may be on another machine."""
        http = self.client.http
        is_ours = self._relay_repo(url)
        return git_logins.settings_for(http.relay, http.identity, url) if is_ours else ()

    async def open(
        self, task: AgentTask, landing: Landing, remote_url: str, message: str
    ) -> tuple[str, Landing]:
        """The branch has been pushed. On this relay, the owner's client signs the pull request."""
        pushed = f"Pushed {landing.branch} to {landing.remote}"
        if repo := self._relay_repo(remote_url):
            landing = replace(landing, relay_repo=repo.link)
            pushed += ", for a pull request. The task is open until that is merged"
        earlier = task.pull_request
        if earlier and (earlier.remote, earlier.branch) == (landing.remote, landing.branch):
            # A host may print its link for a new branch only, and `gh` may fail.
            is_kept = not landing.url or GitHubRepository.of_pull(earlier.url)
            landing = replace(landing, url=earlier.url) if is_kept else landing
        else:
            task.stored.feedback = task.stored.pull_news_seen = ()
        self._watch(task, landing)
        if not repo and (github := await asyncio.to_thread(GitHubRepository.of_remote, remote_url)):
            title, _, text = message.partition("\n")
            text += f"\n{await github_issues.closing_line(self.client, task, github.host)}"
            try:
                pull = await asyncio.to_thread(github.open_pull, landing, title, text.strip())
            except Refused as error:
                words = f"{pushed}, but found or opened no pull request. {error} Then land again."
                raise Refused(words) from None
            self._watch(task, landing := replace(landing, url=pull.html_url))
        self.turns.note(task, done := f"{pushed}. {landing.url}".strip())
        return done, landing

    async def run(self) -> None:
        for task in self.registry.unsettled():
            if task.pull_request:
                self._watched[task.id] = _WatchedPullRequest(task, time.monotonic())
        while True:
            for watched in list(self._watched.values()):
                now = time.monotonic()
                pause = min((now - watched.news_at) * _QUIET_SHARE, _LONGEST_SECONDS)
                if now - watched.looked_at >= pause:
                    watched.looked_at = now
                    await self._look(watched)
            await asyncio.sleep(self.config.settings.poll_interval)

    def _watch(self, task: AgentTask, landing: Landing) -> None:
        self.reporter.update(
            task, landing=replace(landing, has_feedback=bool(task.stored.feedback))
        )
        self._watched[task.id] = _WatchedPullRequest(task, time.monotonic())

    async def _look(self, watched: _WatchedPullRequest) -> None:
        task = watched.task
        if (landing := task.pull_request) is None:
            del self._watched[task.id]
            return
        try:
            news = await pull_news.of(task, landing, self.client)
            if news and task.pull_request == landing:
                if self._tell(task, landing, news):
                    watched.news_at = time.monotonic()
                if news.has_ended:
                    with suppress(Conflict):  # It has a turn, so it is looked at again.
                        await self._end(task, news)
            watched.failures = 0
        except BuzzError as error:
            log.warning("Could not look at a task's pull request: %s", error)
            watched.failures += 1
            if watched.failures == _FAILURES_TO_TELL:
                self.turns.note(task, f"Its pull request cannot be read. {error}", is_failure=True)

    def _tell(self, task: AgentTask, landing: Landing, news: PullRequestNews) -> bool:
        stored = task.stored
        items = [each for each in news.items if each.id not in stored.pull_news_seen]
        for item in items[:_MAX_NOTES]:
            self.turns.note(task, item.heading, item.text, is_failure=item.is_failure)
        if rest := items[_MAX_NOTES:]:
            self.turns.note(task, f"Its pull request has {counted(len(rest), 'more comment')}.")
        for_agent = (f"{x.heading}\n{x.text}" for x in items if x.asks_for_work)
        stored.feedback = (*stored.feedback, *for_agent)[-_MAX_KEPT:]
        stored.pull_news_seen += tuple(each.id for each in items)
        now = replace(landing, url=news.url, remote_checks=news.checks)
        if items or now != landing:
            self.reporter.update(task, landing=replace(now, has_feedback=bool(stored.feedback)))
        return bool(items)

    async def _end(self, task: AgentTask, news: PullRequestNews) -> None:
        async with task.locked(seconds=0):
            if task.checkout.exists:
                await self.turns.save(task)
            if (landing := task.pull_request) is None:
                return
            task.stored.feedback = task.stored.pull_news_seen = ()
            is_all = landing.task_tree == task.record.changes.tree and not news.lacks_commit
            if news.is_merged and is_all:
                await self.controls.end_processes(task)
                await landed.close(task, landing, self.turns)
                return
            self.reporter.update(task, landing=None)
            words = "merged without the task's latest changes" if news.is_merged else "closed"
            self.turns.note(task, f"Its pull request was {words}. The task stays open.")

    def _relay_repo(self, url: str) -> RepoName | None:
        start = f"{self.client.http.relay.http}/"
        return RepoName.in_path(url.removeprefix(start)) if url.startswith(start) else None
