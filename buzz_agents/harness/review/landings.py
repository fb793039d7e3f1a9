"""Carry out the owner's controls that check, plan, land and revert a task."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.source.project_settings import ProjectSettings
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.review.checks import NONE_NAMED, TaskChecks
from buzz_agents.harness.review.pull_requests import PullRequests
from buzz_agents.harness.tasks import contributions, landed
from buzz_agents.harness.tasks.controls import TaskControls
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_agents.landing.commits import Author
from buzz_agents.landing.github import GitHubRepository
from buzz_agents.landing.lander import Lander
from buzz_agents.landing.proposal import MergeConflict
from buzz_agents.landing.target import LandingTarget
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import Conflict, InvalidInput, Refused
from buzz_core.nostr import to_npub
from buzz_core.protocol.tasks.checks import CheckRun, CheckState
from buzz_core.protocol.tasks.landings import (
    MAX_NAMED_PATHS,
    BranchMoved,
    Destination,
    Landing,
    LandingChoice,
    LandingPlan,
    LandRequest,
    PlanRequest,
    checked_message,
)
from buzz_core.protocol.tasks.receipts import InvalidReceipt, LandingStatement, WorkStatement
from buzz_core.text import counted, one_line

_LOCK_SECONDS = 10
_CHECKS_SECONDS = 30
"""A client waits a minute for a control's answer, and then asks again."""
_CHANGED = "The task has changed since you looked, so nothing was done. Look again."


class _Planned(NamedTuple):
    plan: LandingPlan
    follows: str = ""
    to_check: Checkout | None = None


class _Published(NamedTuple):
    landing: Landing
    remote_url: str


@dataclass(kw_only=True)
class TaskLandings:
    config: HarnessConfig
    client: LiveClient
    reporter: TaskReporter
    turns: TaskTurns
    controls: TaskControls
    checks: TaskChecks
    pull_requests: PullRequests

    async def check(self, task: AgentTask) -> str:
        async with self._saved(task):
            if not (settings := self.checks.settings_of(task)).checks:
                raise InvalidInput(NONE_NAMED)
            tree = task.record.changes.tree
            known = self.checks.known(task, settings, tree)
            if not (known and known.state is CheckState.RUNNING):
                self.checks.start(task, settings, tree)
        return f"Running {counted(len(settings.checks), 'check')}."

    async def plan(self, task: AgentTask, request: PlanRequest) -> LandingPlan:
        plan = await self._plan(task, request)
        if request.runs_checks and plan.checks and plan.checks.state is CheckState.RUNNING:
            await self.checks.wait(task, _CHECKS_SECONDS)
            return await self._plan(task, replace(request, task_tree=plan.task_tree))
        return plan

    async def land(self, task: AgentTask, request: LandRequest) -> tuple[str, Landing]:
        """Return what was done, in words too."""
        message = checked_message(request.message)
        async with self._opened(task):  # What has changed since the plan stays in the task.
            landing, url = await task.call(partial(self._publish, task, request))
            if landing.destination is Destination.PULL_REQUEST:
                return await self.pull_requests.open(task, landing, url, message)
            await self.controls.end_processes(task)
            return await landed.close(task, landing, self.turns), landing

    async def revert(self, task: AgentTask) -> str:
        landing = task.record.landing
        if landing is None or landing.destination is Destination.PULL_REQUEST:
            raise InvalidInput(
                "Only a landing on one of the project's own branches can be reverted from here."
            )
        if landing.reverted_by:
            raise Conflict(f"That was reverted already, by {landing.reverted_by[:10]}.")

        def revert() -> str:
            with LandingTarget.of(task.checkout, self._owner) as target:
                return target.revert(landing)

        commit = await task.call(revert)
        self.reporter.update(task, landing=replace(landing, reverted_by=commit))
        self.turns.note(task, done := f"Reverted it on {landing.branch}, as {commit[:10]}.")
        return done

    @asynccontextmanager
    async def _opened(self, task: AgentTask) -> AsyncIterator[None]:
        async with task.locked(_LOCK_SECONDS):
            await self.turns.restore(task)
            await landed.settle(task, self.turns)
            if not task.checkout.exists:
                raise InvalidInput(
                    f"That task is {task.record.state or 'empty'}, and has no files."
                )
            yield

    @asynccontextmanager
    async def _saved(self, task: AgentTask) -> AsyncIterator[None]:
        async with self._opened(task):
            await self.turns.save(task, is_quick=True)
            yield

    async def _plan(self, task: AgentTask, request: PlanRequest) -> LandingPlan:
        async with self._saved(task):
            if request.task_tree not in ("", task.record.changes.tree):
                raise Conflict(_CHANGED)
            settings = self.checks.settings_of(task)
            plan, follows, copy = await task.call(partial(self._work_out, task, request, settings))
            if not plan.tree:
                return plan
            if copy or self._must_check(task, request, settings, plan.tree):
                self.checks.start(task, settings, plan.tree, copy)
            run = self.checks.known(task, settings, plan.tree)
            work = replace(self._statement(task, plan, run), follows=follows)
            return replace(plan, checks=run, work=work.sign(self.config.identity.keys))

    def _must_check(
        self, task: AgentTask, request: PlanRequest, settings: ProjectSettings, tree: str
    ) -> bool:
        is_wanted = request.runs_checks and bool(settings.checks)
        return is_wanted and not self.checks.known(task, settings, tree)

    def _work_out(
        self, task: AgentTask, request: PlanRequest, settings: ProjectSettings
    ) -> _Planned:
        with self._lander(task, request.choice) as lander:
            sensitive = lander.sensitive_paths()
            plan = LandingPlan(
                choice=lander.choice,
                task_tree=lander.task_tree,
                onto=lander.onto,
                upstream=lander.upstream,
                sensitive=tuple(one_line(path) for path in sensitive[:MAX_NAMED_PATHS]),
                sensitive_count=len(sensitive),
                has_moved=lander.onto != task.checkout.info.base_commit,
                commit_count=len(lander.commits),
                remotes=lander.remote_names,
                check_names=tuple(name for name, _ in settings.checks),
                is_sandboxed=self.config.is_sandboxed,
            )
            try:
                plan = replace(plan, tree=lander.tree, message=lander.message_or(task.record.title))
                lander.check_folder()
            except Conflict as error:
                is_the_agents = isinstance(error, MergeConflict)
                return _Planned(
                    replace(plan, tree="", conflict=str(error), agent_can_resolve=is_the_agents)
                )
            if plan.tree == plan.task_tree or not self._must_check(
                task, request, settings, plan.tree
            ):
                return _Planned(plan, lander.pushed)
            return _Planned(plan, lander.pushed, lander.new_copy())

    def _statement(self, task: AgentTask, plan: LandingPlan, run: CheckRun | None) -> WorkStatement:
        ended = (x for x in (run.results if run else ()) if x.state is not CheckState.RUNNING)
        results = {each.name: each.state is CheckState.PASSED for each in ended}
        parts = [*task.checkout.info.contributions.values()] or [contributions.from_record(task)]
        checks = {name: results.get(name) for name in plan.check_names}
        return WorkStatement(task.record.owner, plan.tree, plan.task_tree, tuple(parts), checks)

    def _publish(self, task: AgentTask, request: LandRequest) -> _Published:
        checkout = task.checkout
        with self._lander(task, request.choice) as lander:
            receipt = request.receipt
            if (receipt.landing.pubkey, receipt.work.pubkey) != (self.config.owner, self.client.me):
                raise Refused("Only a receipt that my owner has signed for my plan lands a task.")
            signed = LandingStatement.signed_in(receipt.landing)
            if signed and signed.onto != lander.onto:
                raise BranchMoved
            try:
                facts = receipt.facts_for(lander.tree)
            except InvalidReceipt:
                raise Conflict(_CHANGED) from None
            if (facts.work.task_tree, facts.work.follows) != (lander.task_tree, lander.pushed):
                raise Conflict(_CHANGED)
            landing = lander.commit(request.message, receipt)
            if lander.remote is None:
                checkout.note_landing(landing)
            link = lander.publish(landing, request.message)
            url = GitHubRepository.url_of(lander.remote) if lander.remote else ""
            return _Published(replace(landing, url=link), url)

    @contextmanager
    def _lander(self, task: AgentTask, choice: LandingChoice) -> Iterator[Lander]:
        with LandingTarget.of(task.checkout, self._owner) as target:
            login = self.pull_requests.login_for
            yield Lander(target, task.checkout, choice, task.pull_request, login)

    @property
    def _owner(self) -> Author:
        key = self.config.owner or self.client.me
        name = self.client.state.people[key].given_name or to_npub(key)
        return Author(name, f"{to_npub(key)}@buzz.invalid")  # The relay's host may be private.
