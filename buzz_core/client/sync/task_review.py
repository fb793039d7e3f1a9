"""Review a task, hand what is wrong with it to its agent, and land it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from buzz_core import json_text
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import task_progress
from buzz_core.client.state.tasks import Task
from buzz_core.client.sync.task_feed import TaskFeed
from buzz_core.errors import BuzzError, Conflict, Refused
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.compose import compose
from buzz_core.protocol.git.repos import RepoLink
from buzz_core.protocol.reviews import Remark, Verdict
from buzz_core.protocol.tasks.checks import CheckRun, CheckState
from buzz_core.protocol.tasks.controls import FollowUp, TaskControl
from buzz_core.protocol.tasks.landings import (
    BranchMoved,
    Landing,
    LandingChoice,
    LandingPlan,
    LandRequest,
    PlanRequest,
)
from buzz_core.protocol.tasks.receipts import MAX_APPROVALS, Receipt
from buzz_core.protocol.tasks.reviews import TaskRemark
from buzz_core.review.digest import digest_of
from buzz_core.text import counted, one_line

T = TypeVar("T")

_LANDING_RETRIES = 4
_POLL_SECONDS = 0.2


class ChecksFailed(BuzzError):
    def __init__(self, plan: LandingPlan, advice: str = "") -> None:
        run, self.plan = plan.checks, plan
        where = " once it is merged" if run and run.is_of_a_landing else ""
        names = one_line(", ".join(run.failed if run else ()))
        super().__init__(
            f"Nothing has landed, since a check fails{where}: {names}. {advice}".strip()
        )


class LandingConflict(Conflict):
    def __init__(self, plan: LandingPlan) -> None:
        super().__init__(f"{one_line(plan.conflict, 600)} Nothing has changed.")
        self.plan, self.agent_can_resolve = plan, plan.agent_can_resolve


class LandingResult(NamedTuple):
    landing: Landing
    text: str


@dataclass(frozen=True)
class TaskReview:
    client: LiveClient
    feed: TaskFeed
    key: tuple[str, str]

    @property
    def task(self) -> Task:
        if (task := self.client.state.tasks.get(*self.key)) is None:
            raise Refused("That task is no longer shared with you.")
        return task

    async def say(self, remarks: Sequence[Remark], diff: bytes = b"") -> None:
        """A verdict needs the diff that its author has read, and is for that tree alone."""
        task, keys = self.task, self.client.identity.keys
        if not (task.is_open or all(each.deletes for each in remarks)):
            raise Refused(f"This task was {task.state}, so its review is over.")
        if any(each.verdict and each.version != task.changes.tree for each in remarks):
            raise Conflict("The task has changed since you read it. Read what is new first.")
        subject, change = task.latest.review_subject, digest_of(diff)
        await self.feed.pass_on(task, [TaskRemark.sign(keys, subject, x, change) for x in remarks])
        if any(each.deletes for each in remarks):
            await self.feed.erase_deleted(await self.feed.api.reviews_of([task.checkout]))

    async def announce(self, remarks: Sequence[Remark]) -> str:
        """Tell the agent of a review, or else its owner. The words stay out of the channel."""
        verdict = next((each.verdict for each in remarks if each.verdict), None)
        count = sum(bool(each.text) and not each.verdict for each in remarks)
        comments = counted(count, "review comment")
        wants_work = verdict is Verdict.CHANGES_REQUESTED or (count and verdict is None)
        if wants_work and self.can_ask_agent:
            return await self.hand_over(f"Please address {comments if count else 'my review'}.")
        if self.task.owner == self.client.me or not (verdict or count):
            return "Approved." if verdict is Verdict.APPROVED else "Sent."
        did = {Verdict.APPROVED: "approved this", Verdict.CHANGES_REQUESTED: "requested changes"}
        parts = [*([did[verdict]] if verdict else []), *([f"left {comments}"] if count else [])]
        return await self._post(self.task.owner, f"I {' and '.join(parts)}.")

    def what_is_wrong(self) -> tuple[str, FollowUp] | None:
        """Return the request that hands it to the agent."""
        parts, run = task_progress.things_to_fix(self.client.state, self.task), self.task.checks
        fails_merged = run and run.failed and run.is_of_a_landing
        needs_update = fails_merged or task_progress.needs_its_branch(self.task)
        follow_up = FollowUp.UPDATE if needs_update else FollowUp.FEEDBACK
        return (f"Please {' and '.join(parts)}.", follow_up) if parts else None

    async def hand_over(self, text: str, follow_up: FollowUp = FollowUp.FEEDBACK) -> str:
        """Only the agent that opened its pull request holds the feedback from there."""
        holders = (x for x in self.task.records if x.pull_request and x.pull_request.has_feedback)
        return await self._post(next(holders, self.task.current).agent, text, follow_up)

    async def hand_over_conflict(self) -> str:
        text = "Please merge in the project's branch, and resolve the conflicts."
        return await self.hand_over(text, FollowUp.UPDATE)

    async def check(self) -> CheckRun:
        """Run the project's checks, and wait for them."""
        await self.feed.control(self.task, TaskControl.CHECK)
        await self.feed.refresh(self.task)
        while (run := self.task.checks) and run.state is CheckState.RUNNING:
            if task_progress.is_stopped(self.client.state, self.task):
                raise Refused("Its agent has stopped. It runs the checks when it starts.")
            await asyncio.sleep(_POLL_SECONDS)
        if run is None:
            raise Conflict("The task changed while it was being checked. Check it again.")
        return run

    async def plan(self, request: PlanRequest) -> LandingPlan:
        plan, _ = await self._ask(TaskControl.PLAN, request, LandingPlan)
        # An agent that joined later has its own request as the title.
        is_title = any(plan.message == record.title for record in self.task.records)
        return replace(plan, message=self.task.title) if is_title else plan

    async def land(
        self,
        choice: LandingChoice,
        message: str = "",
        *,
        task_tree: str = "",
        skips_checks: bool = False,
        on_plan: Callable[[LandingPlan], None] = lambda plan: None,
    ) -> LandingResult:
        """`on_plan` is called before each wait for the checks, and before the landing itself."""
        attempt = partial(
            self._land, PlanRequest(choice, task_tree), message, skips_checks, on_plan
        )
        for _ in range(_LANDING_RETRIES):
            try:
                return await attempt()
            except BuzzError as error:
                if not str(error).endswith(BranchMoved.TEXT):
                    raise
        return await attempt()

    async def _land(
        self,
        request: PlanRequest,
        message: str,
        skips_checks: bool,
        on_plan: Callable[[LandingPlan], None],
    ) -> LandingResult:
        while True:
            if (plan := await self.plan(request)).conflict:
                raise LandingConflict(plan)
            on_plan(plan)
            if skips_checks or not plan.awaits_checks:
                break
            request = PlanRequest(request.choice, plan.task_tree, runs_checks=True)
        if plan.checks and plan.checks.failed and not skips_checks:
            raise ChecksFailed(plan)
        message = message or plan.message
        signed = LandRequest(plan.choice, message, await self._receipt_for(plan))
        landing, text = await self._ask(TaskControl.LAND, signed, Landing)
        if link := RepoLink.first_in(landing.relay_repo):
            url = await RepositoryApi(self.client.http).propose(link.repo, landing, message)
            landing, text = replace(landing, url=url), f"{text} {url}"
        return LandingResult(landing, text)

    async def _receipt_for(self, plan: LandingPlan) -> Receipt:
        if plan.work is None:
            raise Refused("Its agent has signed no statement of its work. Upgrade its buzz-tui.")
        await self.feed.refresh(self.task)
        state, task = self.client.state, self.task
        verdicts = task_progress.discussion_of(state, task).verdicts.values()
        current = {each.id for each in verdicts if each.remark.version == plan.task_tree}
        remarks = state.tasks.remarks.of(task.latest)
        approvals = [x.approval for x in remarks if x.approval and x.posted.id in current]
        kept = tuple(sorted(approvals, key=lambda each: each.id)[:MAX_APPROVALS])
        return Receipt.issue(self.client.identity.keys, plan.tree, plan.onto, plan.work, kept)

    async def _ask(self, control: TaskControl, request: object, shape: type[T]) -> tuple[T, str]:
        result = await self.feed.control(self.task, control, json_text.encode(request))
        if (answer := json_text.decode_or_none(result.value, shape)) is None:
            raise Refused(
                "Its agent's answer cannot be read. Run the same buzz-tui on both machines."
            )
        return answer, one_line(result.text, 1000)

    @property
    def can_ask_agent(self) -> bool:
        task, state, me = self.task, self.client.state, self.client.me
        gate = state.people.gate_of(task.current.agent)
        if gate and (conversation := state.conversations.get(task.channel)):
            return (gate.in_a_dm() if conversation.is_direct else gate).admits(me, task.owner)
        return task.owner == me

    async def _post(self, key: str, text: str, follow_up: FollowUp | None = None) -> str:
        task, state = self.task, self.client.state
        if (conversation := state.conversations.get(task.channel)) is None:
            raise Refused("This task's channel is gone, so nobody can be told.")
        root = task.latest.thread_root
        if root is None and task_progress.task_in(state, conversation, None) != task:
            root = task.id  # A reply under its first message goes on with an earlier task.
        person = state.people[key]
        message = compose(
            conversation.channel,
            self.client.me,
            f"@{person.name} {text}",
            thread=Thread.under(root) if root else None,
            members=[person],
            chosen=[key],
        )
        await self.client.publish(
            message.template().with_tags(*[follow_up.tag] if follow_up else [])
        )
        return f"Sent to {person.name}."
