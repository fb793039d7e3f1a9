"""Run the owner's shell, editor or command in a task's checkout, in a sandbox like the agent's."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field, replace

import psutil

from buzz_agents.checkouts.in_use import InUseLock
from buzz_agents.config.settings import SandboxMode
from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.background_tasks import BackgroundTasks, run_to_completion
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.sandboxing.plan import OwnersShell, SandboxPurpose, fixed_at_start
from buzz_agents.harness.sandboxing.sandbox import Sandbox
from buzz_agents.harness.tasks import shell_callers
from buzz_agents.harness.tasks.idle import IdleTasks
from buzz_agents.harness.tasks.ports import TaskPorts
from buzz_agents.harness.tasks.registry import TaskRegistry, branch_for
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.shell_callers import ShellCaller
from buzz_agents.harness.tasks.shell_rules import ShellRules
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_agents.sandbox import isolation, shell_entry
from buzz_agents.sandbox.shell_socket import Exited, Failed, Notice, Opened, ShellRequest
from buzz_core.errors import BuzzError, Conflict, NotFound, Refused

log = logging.getLogger(__name__)

CLOSED = "The task was discarded or has landed, so this has ended."

_STOPPED = "The agent is stopping, so this has ended. What you had saved is in the task."
_MAX_SHELLS = 32
_TICK_SECONDS = 0.5
_HANG_UP_SECONDS = 1
"""For an editor to write its recovery file."""
_LOCK_SECONDS = 5


@dataclass(eq=False)
class _Shell:
    task: AgentTask
    why_ended: str = ""
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(kw_only=True)
class TaskShells:
    pool: RuntimePool
    registry: TaskRegistry
    reporter: TaskReporter
    turns: TaskTurns
    idle: IdleTasks
    ports: TaskPorts
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._config = self.pool.config
        self._open: set[_Shell] = set()
        self._is_stopped = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            with shell_callers.listening_in(self._config.state) as listener:
                while True:
                    try:
                        connection, _ = await loop.sock_accept(listener)
                    except OSError:  # As when no descriptor is left.
                        await asyncio.sleep(_TICK_SECONDS)
                    else:
                        self.background_tasks.spawn(self._serve(ShellCaller(connection)))
        except OSError as error:
            log.warning("No shell can be opened in its tasks: %s", error)

    async def end(self, task: AgentTask, why: str) -> None:
        ending = [shell for shell in self._open if shell.task is task]
        for shell in ending:
            shell.why_ended = why
        for shell in ending:
            await shell.has_ended.wait()

    def stop(self) -> None:
        self._is_stopped = True

    async def _serve(self, caller: ShellCaller) -> None:
        with closing(caller):
            try:
                request = await caller.request()
                caller.tell(Exited(await self._run_and_save(caller, request)))
            except BuzzError as error:
                caller.tell(Failed(str(error)))

    async def _run_and_save(self, caller: ShellCaller, request: ShellRequest) -> int:
        task, hold = self._held(request.checkout)
        self._open.add(shell := _Shell(task))
        try:
            code = await self._run(shell, caller, request, hold)
        finally:
            hold.close()
            self._open.remove(shell)
            shell.has_ended.set()
        if shell.why_ended != CLOSED:
            await self._save(task, caller)
        if shell.why_ended:
            raise BuzzError(shell.why_ended)
        return code

    def _held(self, checkout_id: str) -> tuple[AgentTask, InUseLock]:
        config, task = self._config, self.registry.with_checkout(checkout_id)
        if not config.sandbox and config.limits.sandbox is not SandboxMode.OFF:
            raise Refused(f"A task's files are run only in a sandbox. {config.support}")
        if len(self._open) >= _MAX_SHELLS:
            raise Refused(
                f"That agent has {_MAX_SHELLS} shells open, which is the limit. Close one."
            )
        if task is None or task.is_on_another_disk:
            raise NotFound(
                "That task's checkout is on another machine. Run this there, or mention its agent "
                "in the thread, which brings the changes here."
            )
        if task.checkout.exists and self.reporter.is_active(task):
            info = task.checkout.info
            if info.setup_command and not info.is_set_up:  # Edits would become part of its base.
                raise Conflict("That task's set-up command is still running. Try again after it.")
        if hold := InUseLock.take(task.checkout):
            return task, hold
        if self.reporter.is_active(task):
            raise NotFound("That task has no checkout yet. Try again once its agent is working.")
        raise NotFound(
            "That task has no checkout: it was discarded, or cleaned away for having no changes. "
            "Mention its agent in the thread to begin another."
        )

    async def _run(
        self, shell: _Shell, caller: ShellCaller, request: ShellRequest, hold: InUseLock
    ) -> int:
        task, ledger = shell.task, self.pool.ledger

        def tell(text: str) -> None:
            caller.tell(Notice(text))

        rules = ShellRules(
            self.pool.sandbox_context, ledger, task.record.thread_root or task.id, tell
        )
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(rules.following())
            name, ports = branch_for(task.record), self.ports.of_agent(task)
            purpose = SandboxPurpose(
                (*isolation.bare_python(shell_entry.__file__), *request.command),
                None,
                Guests(),
                fixed_at_start(rules.granted(None) if self._config.sandbox else ()),
                task.checkout,
                shell=OwnersShell(request.programs, tuple(ports)),
            )
            sandbox = Sandbox(replace(self.pool.sandbox_context, approvals=rules), purpose)
            sandbox.on_excess = lambda why: tell(f"The sandbox ended a process: {why}.")
            stack.push_async_callback(lambda: run_to_completion(sandbox.close()))
            stdin, stdout, stderr = caller.streams
            try:
                await sandbox.start(
                    (stdin, stdout, stderr), request.variables | {"BUZZ_TASK": name}
                )
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise BuzzError(f"It cannot start in that task: {cause}.") from None
            caller.close_streams()
            caller.tell(Opened(is_sandboxed=bool(self._config.sandbox)))
            ledger.save_process_tree(sandbox.tree)
            stack.callback(ledger.forget_process_tree, sandbox.tree)
            await stack.enter_async_context(sandbox.turn(task.key))
            stack.enter_context(self.ports.with_shell(task, sandbox.servers, ports))
            return await self._wait(shell, caller, sandbox, hold)

    async def _wait(
        self, shell: _Shell, caller: ShellCaller, sandbox: Sandbox, hold: InUseLock
    ) -> int:
        exits = asyncio.create_task(sandbox.process.wait())
        leaves = asyncio.create_task(caller.leaves())
        try:
            while not (exits.done() or leaves.done() or shell.why_ended):
                await asyncio.wait(
                    [exits, leaves], timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if hold.is_lost:
                    shell.why_ended = CLOSED
                elif self._is_stopped and not exits.done():
                    shell.why_ended = _STOPPED
                elif sandbox.why_ended:
                    shell.why_ended = f"This has ended, since {sandbox.why_ended}. Open it again."
            if not exits.done():
                for process in sandbox.tree.members()[sandbox.own_processes :]:
                    with suppress(psutil.Error):
                        process.send_signal(signal.SIGHUP)
                await asyncio.wait([exits], timeout=_HANG_UP_SECONDS)
        finally:
            exits.cancel()
            leaves.cancel()
            await asyncio.wait([exits, leaves])
        code = sandbox.process.returncode
        return 128 + signal.SIGHUP if code is None else code if code >= 0 else 128 - code

    async def _save(self, task: AgentTask, caller: ShellCaller) -> None:
        """Whoever has the lock takes a snapshot before giving it up."""
        try:
            async with task.locked(0 if task.turn_guests is not None else _LOCK_SECONDS):
                if task.checkout.exists:
                    await self.turns.save(task)
        except Conflict:
            return
        except BuzzError as error:
            caller.tell(Notice(f"Your changes are in the checkout, but have no snapshot. {error}"))
        if not task.stored.has_work:
            await self.idle.settle(task)
        await self.reporter.sent(task)
