"""Carry out what an owner does to a task: undo, redo, discard, share and forward."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.tasks import landed
from buzz_agents.harness.tasks.ports import TaskPorts
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.shells import CLOSED, TaskShells
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError, Conflict, InvalidInput, NotFound
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.encryption import MAX_READERS
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import counted, one_line

_LOCK_SECONDS = 10
"""For a turn that is ending, and its snapshot."""


@dataclass(kw_only=True)
class TaskControls:
    state: RelayState
    pool: RuntimePool
    registry: TaskRegistry
    reporter: TaskReporter
    turns: TaskTurns
    ports: TaskPorts
    shells: TaskShells
    activity: ActivityLog
    cancel: Callable[[ConversationKey], object]

    def __post_init__(self) -> None:
        self.on_ending: list[Callable[[AgentTask], Awaitable[None]]] = []

    def task_with(self, checkout: str) -> AgentTask:
        if (task := self.registry.with_checkout(checkout)) is None:
            raise NotFound("I know no such task. It may be on another machine's disk.")
        return task

    async def carry_out(self, control: TaskControl, task: AgentTask, value: str) -> str:
        """Return what was done."""
        if control is TaskControl.DISCARD:
            return await self._discard(task)
        if control is TaskControl.SHARE:
            return await self._share(task, value.split())
        if control is TaskControl.FORWARD:
            return await self.ports.forward(task, value)
        assert control in (TaskControl.UNDO, TaskControl.REDO), "the others are a review's"
        return await self._step(task, is_undo=control is TaskControl.UNDO)

    async def end_processes(self, task: AgentTask) -> None:
        """Before its checkout is deleted. The caller has locked the task."""
        for slot in self.pool.slots_of(task.id):
            await self.pool.release(slot, even_if_lent=True)
        await self.shells.end(task, CLOSED)
        self.ports.update()
        for end in self.on_ending:
            await end(task)

    async def _step(self, task: AgentTask, *, is_undo: bool) -> str:
        checkout = task.checkout
        async with task.locked(_LOCK_SECONDS):
            if task.is_on_another_disk or not checkout.exists:
                raise InvalidInput("That task has no checkout here, so there is nothing to change.")
            await self.turns.save(task)
            label = await task.call(checkout.undo if is_undo else checkout.redo)
            task.stored.failure = ""
            await self.turns.save(task)
        verb = "Undid" if is_undo else "Restored"
        self.turns.note_last_step(task, f"{verb} the changes to")
        return f"{verb} “{one_line(label, 80)}”."

    async def _discard(self, task: AgentTask) -> str:
        if task.record.is_closed:
            raise Conflict(f"That task is {task.record.state} already.")
        self.cancel(task.key)
        async with task.locked(_LOCK_SECONDS):
            await self.end_processes(task)
            with suppress(BuzzError):  # Another agent may have crashed as it landed it.
                await landed.settle(task, self.turns)
            if task.record.state is TaskState.LANDED:
                raise Conflict("That task is landed already.")
            if task.checkout.exists and not task.is_on_another_disk:
                with suppress(BuzzError):  # A damaged one can still be discarded.
                    await self.turns.save(task, is_last=True)
                    await task.call(partial(task.checkout.note_landing, None))
            await task.call(task.checkout.delete)
            self.reporter.report_gone(task, had_work=True)
        files = counted(task.record.changes.file_count, "file")
        self.turns.note(task, done := f"Discarded the task, with its changes to {files}.")
        return done

    async def _share(self, task: AgentTask, keys: list[str]) -> str:
        record = task.record
        conversation = self.state.conversations.get(record.channel)
        readers = tuple(key for key in dict.fromkeys(keys) if key != record.owner)
        if conversation is None or not conversation.members.keys() >= set(readers):
            raise InvalidInput("A task is shared only with members of its channel. Add them first.")
        if len({*readers, *record.askers}) >= MAX_READERS:
            raise InvalidInput(f"A task has at most {MAX_READERS} readers. Choose fewer.")
        if task.checkout.exists:
            await task.call(partial(task.checkout.update, shared_with=readers))
        self.reporter.update(task, shared_with=readers)
        await self.activity.reshare(record.channel, record.thread_root, record.checkout, readers)
        names = one_line(", ".join(self.state.people[key].name for key in readers), 300)
        return f"Shared with {names}." if readers else "It is no longer shared."
