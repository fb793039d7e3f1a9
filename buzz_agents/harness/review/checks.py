"""Run a project's checks on one tree, in a copy that the agent has never touched."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from buzz_agents.checkouts import check_copies
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.source import project_settings
from buzz_agents.checkouts.source.project_settings import ProjectSettings
from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_agents.harness.background_tasks import BackgroundTasks, run_to_completion
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.tasks import project_commands
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.tasks import diffs
from buzz_core.protocol.tasks.checks import CheckResult, CheckRun, CheckState

NONE_NAMED = (
    f"The project names no checks. In its {project_settings.NAME}, write a line [checks], and "
    'under it one such as: tests = "pytest -q"'
)


@dataclass(kw_only=True)
class TaskChecks:
    config: HarnessConfig
    sandbox_context: SandboxContext
    reporter: TaskReporter
    turns: TaskTurns
    background_tasks: BackgroundTasks
    on_use: Callable[[], None]

    def __post_init__(self) -> None:
        self._running: dict[str, asyncio.Task[None]] = {}
        self._is_stopping = False
        self._places = asyncio.Semaphore(self.config.turns_at_once)
        self._secrets = SecretFilter(self.config)

    def settings_of(self, task: AgentTask) -> ProjectSettings:
        """From the owner's folder, so that a task cannot choose its own checks."""
        return project_settings.read(task.checkout.project.root)

    def known(self, task: AgentTask, settings: ProjectSettings, tree: str = "") -> CheckRun | None:
        """Return the run on the task's latest snapshot, or with `tree` on that tree of it."""
        run = task.record.checks
        if run is None or (run.state is CheckState.RUNNING and task.id not in self._running):
            return None
        is_current = (run.task_tree, run.commands) == (_tree_of(task), _digest(settings))
        return run if is_current and tree in ("", run.tree) else None

    def start_if_due(self, task: AgentTask) -> None:
        """With no sandbox a check runs the task's code as its owner, so they must ask for it."""
        changes, run = task.record.changes, task.record.checks
        if run and run.state is CheckState.RUNNING:
            running = self._running.get(task.id)
            if running is None or run.task_tree != changes.tree:  # A restart, or another turn.
                self._cancel(task)
                self.reporter.update(task, checks=None)
        is_due = changes.file_count and not (changes.conflicts or task.stored.job)
        with suppress(InvalidInput):  # Asking for them, or landing, says what is wrong.
            settings = self.settings_of(task) if is_due and self.config.is_sandboxed else None
            if settings and settings.checks and not self.known(task, settings):
                self.start(task, settings, changes.tree)

    def start(
        self, task: AgentTask, settings: ProjectSettings, tree: str, copy: Checkout | None = None
    ) -> None:
        """`copy` has the files of a tree that is not the task's own. It is deleted afterwards."""
        if self._is_stopping:  # The snapshot of a turn that is cut short must not delay the stop.
            return
        self._cancel(task)
        results = tuple(CheckResult(name, CheckState.RUNNING) for name, _ in settings.checks)
        run = CheckRun(_tree_of(task), tree, _digest(settings), results)
        self._running[task.id] = self.background_tasks.spawn(self._run(task, settings, run, copy))
        self.reporter.update(task, checks=run)

    async def wait(self, task: AgentTask, seconds: float) -> None:
        if running := self._running.get(task.id):
            await asyncio.wait([running], timeout=seconds)

    async def stop(self, task: AgentTask) -> None:
        if running := self._running.get(task.id):
            running.cancel()
            await asyncio.wait([running])
            self._running.pop(task.id, None)
            self.reporter.update(task, checks=None)

    def stop_all(self) -> None:
        self._is_stopping = True
        for running in self._running.values():
            running.cancel()

    def _cancel(self, task: AgentTask) -> None:
        if running := self._running.pop(task.id, None):
            running.cancel()

    async def _run(
        self, task: AgentTask, settings: ProjectSettings, run: CheckRun, copy: Checkout | None
    ) -> None:
        made = [copy] if copy else []

        def make() -> None:
            made.append(check_copies.of_snapshot(task.checkout, run.tree))

        try:
            async with self._places:
                try:
                    if not made:
                        await run_to_completion(asyncio.to_thread(make))
                    problem = await self._set_up(task, made[0], settings)
                except BuzzError as error:
                    problem = str(error)
                await self._check_each(task, settings, run, None if problem else made[0], problem)
        finally:
            if self._running.get(task.id) is asyncio.current_task():
                del self._running[task.id]
            for each in made:
                with suppress(BuzzError):  # It goes with its task.
                    await run_to_completion(asyncio.to_thread(each.delete))

    async def _set_up(self, task: AgentTask, copy: Checkout, settings: ProjectSettings) -> str:
        if not settings.setup_command:
            return ""
        is_done, output = await self._command(task, copy, settings.setup_command)
        return "" if is_done else f"The set-up command failed.\n{output}"

    async def _check_each(
        self,
        task: AgentTask,
        settings: ProjectSettings,
        run: CheckRun,
        copy: Checkout | None,
        problem: str,
    ) -> None:
        results, logs = list(run.results), {}
        for number, (name, command) in enumerate(settings.checks):
            began = time.monotonic()
            if copy and len(settings.checks) > 1:
                problem = await _reset(copy, is_first=number == 0)
            has_passed, output = (
                await self._command(task, copy, command)
                if copy and not problem
                else (False, problem)
            )
            if not task.checkout.exists:  # Another agent has landed it, or discarded it.
                self.reporter.update(task, checks=None)
                return
            state = CheckState.PASSED if has_passed else CheckState.FAILED
            results[number] = CheckResult(name, state, int((time.monotonic() - began) * 1000))
            self._secrets.add_granted(self.sandbox_context.approvals.granted(None))
            logs[name] = self._secrets.removed_from(f"$ {command}\n{output}")
            name_of_logs = diffs.logs_of(task.record.checkout)
            stored = await self.reporter.store(name_of_logs, msgspec.json.encode(logs))
            self.reporter.update(task, checks=replace(run, results=tuple(results), logs=stored))
            if not has_passed:
                where = " on what would land" if run.is_of_a_landing else ""
                self.turns.note(task, f"Check failed{where}: {name}", output, is_failure=True)

    async def _command(self, task: AgentTask, copy: Checkout, command: str) -> tuple[bool, str]:
        self.on_use()
        try:
            return await project_commands.run_check(self.sandbox_context, copy, command, task.key)
        except BuzzError as error:
            return False, str(error)


async def _reset(copy: Checkout, *, is_first: bool) -> str:
    """A formatter rewrites files, and the next check must not pass on those. Return a problem."""

    def reset() -> None:
        if is_first:
            copy.restart_base()
        elif copy.snapshot(label="a check", by=""):
            copy.undo()

    try:
        await run_to_completion(asyncio.to_thread(reset))
    except BuzzError as error:
        return str(error)
    return ""


def _tree_of(task: AgentTask) -> str:
    return task.record.changes.tree


def _digest(settings: ProjectSettings) -> str:
    commands = msgspec.json.encode((settings.setup_command, settings.checks))
    return hashlib.sha256(commands).hexdigest()[:16]
