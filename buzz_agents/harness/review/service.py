"""The parts that check, review and land a harness's tasks, put together."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.review import github_issues
from buzz_agents.harness.review.branch_conflicts import BranchConflicts
from buzz_agents.harness.review.checks import TaskChecks
from buzz_agents.harness.review.feedback import TaskFeedback
from buzz_agents.harness.review.landings import TaskLandings
from buzz_agents.harness.review.pull_requests import PullRequests
from buzz_agents.harness.tasks.service import TaskService
from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.landings import LandRequest, PlanRequest

T = TypeVar("T")


class ReviewService:
    def __init__(
        self,
        service: TaskService,
        publisher: Publisher,
        background_tasks: BackgroundTasks,
        on_use: Callable[[], None],
    ) -> None:
        turns, reporter, controls = service.turns, service.reporter, service.controls
        config, client = turns.config, turns.sandbox_context.client
        self._controls, self._reporter = controls, reporter
        self.checks = checks = TaskChecks(
            config=config,
            sandbox_context=turns.sandbox_context,
            reporter=reporter,
            turns=turns,
            background_tasks=background_tasks,
            on_use=on_use,
        )
        self.pull_requests = PullRequests(
            config=config,
            client=client,
            registry=turns.registry,
            reporter=reporter,
            turns=turns,
            controls=controls,
        )
        self._landings = TaskLandings(
            config=config,
            client=client,
            reporter=reporter,
            turns=turns,
            controls=controls,
            checks=checks,
            pull_requests=self.pull_requests,
        )
        feedback = TaskFeedback(client=client, publisher=publisher, reporter=reporter, turns=turns)
        turns.before_checkout.append(partial(github_issues.lines_for, reporter))
        turns.before_prompt.append(feedback.lines_for)
        turns.after_answer.append(feedback.answer)
        self.conflicts = BranchConflicts(reporter)
        turns.on_saved += (checks.start_if_due, self.conflicts.watch)
        controls.on_ending.append(checks.stop)

    async def carry_out(self, control: TaskControl, checkout: str, value: str) -> tuple[str, str]:
        """Carry out any control on a task. Return what was done, and the result's value."""
        task, landings = self._controls.task_with(checkout), self._landings
        done, result = "", ""
        match control:
            case TaskControl.PLAN:
                return "", json_text.encode(await landings.plan(task, _read(value, PlanRequest)))
            case TaskControl.LAND:
                done, landing = await landings.land(task, _read(value, LandRequest))
                result = json_text.encode(landing)
            case TaskControl.CHECK:
                done = await landings.check(task)
            case TaskControl.REVERT:
                done = await landings.revert(task)
            case _:
                done = await self._controls.carry_out(control, task, value)
        await self._reporter.sent(task)
        return done, result


def _read(value: str, shape: type[T]) -> T:
    if (request := json_text.decode_or_none(value, shape)) is None:
        raise InvalidInput("I cannot read that request. Run the same buzz-tui on both machines.")
    return request
