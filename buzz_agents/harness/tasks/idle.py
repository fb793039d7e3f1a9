"""What becomes of a task between turns: its processes end, and it goes if it holds nothing."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from buzz_agents.checkouts.in_use import InUseLock
from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from buzz_agents.harness.acp.pool import RuntimePool, Slot
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.tasks import landed
from buzz_agents.harness.tasks.ports import TaskPorts
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.tasks.turns import TaskTurns
from buzz_core.errors import BuzzError, Conflict

log = logging.getLogger(__name__)

KEPT_SECONDS = 1800
"""For a sandbox that is still of use after its turn, as with a background command."""
_MAX_SERVING = 10
"""Past this many idle sandboxes with a server, the one that was used longest ago ends."""
_OWNER_SECONDS = 60
"""For a runtime that was started to list its models or commands."""
_IGNORED_FILES_SECONDS = 7 * 86400
_TICK_SECONDS = 0.5


@dataclass(kw_only=True)
class IdleTasks:
    config: HarnessConfig
    pool: RuntimePool
    registry: TaskRegistry
    reporter: TaskReporter
    turns: TaskTurns
    ports: TaskPorts

    def __post_init__(self) -> None:
        self._woken = asyncio.Event()
        self.on_released: Callable[[ConversationKey], None] = lambda key: None
        self.pool.on_task_slot = self._wake

    def _wake(self) -> None:
        self._woken.set()
        self.ports.woken.set()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            for slot in self._to_release():
                key = slot.last_used_by
                if await self.pool.release(slot) and (task := self.registry.get(key.task)):
                    self.on_released(key)
                    self.ports.update()
                    await self.settle(task)
            await (asyncio.sleep(_TICK_SECONDS) if self.pool.task_slots() else self._woken.wait())

    def _to_release(self) -> list[Slot]:
        idle = [x for x in self.pool.task_slots() if not (x.lent_to or x.opening)]
        serving = sorted(filter(_is_serving, idle), key=_served_at)[-_MAX_SERVING:]
        idle = [slot for slot in idle if not (slot in serving or _may_yet_serve(slot))]
        kept = sorted(filter(self._is_of_use, idle), key=lambda slot: slot.used_at)
        kept = kept[-self.config.turns_at_once :]
        return [slot for slot in idle if slot not in kept]

    def _is_of_use(self, slot: Slot) -> bool:
        runtime, idle_for = slot.runtime, time.monotonic() - slot.used_at
        if runtime is None or not runtime.is_alive:
            return False
        sessions = slot.sessions.values()
        if any(session.work for session in sessions):
            return True
        if not slot.has_had_a_turn:
            return idle_for < _OWNER_SECONDS
        is_awaited = any(session.background_askers for session in sessions)
        would_forget = bool(sessions) and not runtime.declares("loadSession")
        return idle_for < KEPT_SECONDS and (is_awaited or would_forget)

    async def settle(self, task: AgentTask) -> None:
        """Save what has changed since its last turn, or clean it away if it holds nothing."""
        if task.is_on_another_disk or self.pool.slots_of(task.id):
            return
        try:
            async with task.locked(seconds=0):
                await self._settle(task)
        except Conflict:  # The agent that has it does this after its turn.
            pass
        except BuzzError as error:
            log.warning("Could not tidy a task: %s", error)

    async def _settle(self, task: AgentTask) -> None:
        stored, checkout = task.stored, task.checkout
        await landed.settle(task, self.turns)
        if not checkout.exists:
            if stored.checkout_made_at:
                self.reporter.report_gone(task, had_work=stored.has_work)
            return
        await self.turns.save(task)
        if stored.has_work or self.reporter.is_active(task):
            return
        if hold := InUseLock.take(
            checkout, is_alone=True
        ):  # Else its holder does this when it ends.
            with closing(hold):
                await self._delete_if_empty(task)

    async def _delete_if_empty(self, task: AgentTask) -> None:
        checkout = task.checkout
        is_old = time.time() - task.record.updated_at > _IGNORED_FILES_SECONDS
        holds = await task.call(checkout.holds)
        if holds is CheckoutContents.NOTHING or (
            holds is CheckoutContents.IGNORED_FILES and is_old
        ):
            await task.call(checkout.delete)
            self.reporter.report_gone(task, had_work=False)


def _is_serving(slot: Slot) -> bool:
    is_listening = bool(slot.sandbox and slot.sandbox.servers.hosts)
    return is_listening and time.monotonic() - _served_at(slot) < KEPT_SECONDS


def _may_yet_serve(slot: Slot) -> bool:
    is_recent = time.monotonic() - _served_at(slot) < KEPT_SECONDS
    return bool(is_recent and slot.sandbox and slot.sandbox.servers.may_yet_listen(slot.used_at))


def _served_at(slot: Slot) -> float:
    return max(slot.used_at, slot.sandbox.servers.connected_at if slot.sandbox else 0)
