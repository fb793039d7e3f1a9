"""The runtime processes, each started when first needed and lent to one turn at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.config import runtimes
from buzz_agents.harness.acp import failures
from buzz_agents.harness.acp.failures import RuntimeFailure
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.session import AcpSession
from buzz_agents.harness.sandboxing.plan import SandboxPurpose, fixed_at_start
from buzz_agents.harness.sandboxing.sandbox import Sandbox, SandboxContext
from buzz_agents.harness.scheduling.request import HEARTBEAT, AgentRequest, ConversationKey
from buzz_agents.harness.state.ledger import Ledger

log = logging.getLogger(__name__)

_OPEN_THREADS = 4
"""In one process, besides the one whose turn it is."""
_CANNOT_ASK = (
    "no sandbox can start on my machine, and my runtime is not one that can be made to ask before "
    "it acts. My owner's agents screen, and my log, say how to mend that."
)


@dataclass(eq=False)
class Slot:
    index: int
    lent_to: ConversationKey | None = None
    last_used_by: ConversationKey = HEARTBEAT
    runtime: Runtime | None = None
    sandbox: Sandbox | None = None
    sessions: dict[ConversationKey, AcpSession] = field(default_factory=dict)
    opening: ConversationKey | None = None
    signed_in_at: int = 0
    """The owner's last sign-in before its runtime started."""
    used_at: float = field(default_factory=time.monotonic)
    has_had_a_turn: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while it starts its runtime or opens a session, which the owner may ask for too."""

    def take_back(self) -> None:
        self.lent_to, self.used_at, self.has_had_a_turn = None, time.monotonic(), True

    def has(self, key: ConversationKey) -> bool:
        return key in self.sessions or key == self.opening

    def drop_old_threads(self, key: ConversationKey) -> None:
        """Each session holds processes, and threads never end. A dropped one is resumed."""
        if key in self.sessions:
            self.sessions[key] = self.sessions.pop(key)  # So that they are in the order of use.
        idle = [x for x, each in self.sessions.items() if not (each.background_askers or each.work)]
        for old in [x for x in idle if x.thread and x != key][:-_OPEN_THREADS]:
            del self.sessions[old]

    def is_needed_by_others(self, key: ConversationKey) -> bool:
        """A session that had to move to another process would lose its background commands."""
        needing = {x for x, each in self.sessions.items() if each.background_askers or each.work}
        return bool(needing) and key not in needing


@dataclass(kw_only=True)
class RuntimePool:
    """A process serves the owner, or one set of guests. Guests never take the owner's place.

    Each conversation of a task has a slot of its own, since its sandbox holds the task's checkout.
    """

    sandbox_context: SandboxContext
    ledger: Ledger
    request_in: Callable[[ConversationKey], AgentRequest | None]
    checkout_of: Callable[[ConversationKey], Checkout | None]
    on_excess: Callable[[AgentRequest | None, str], None]
    """Called when a sandbox has passed a limit."""

    def __post_init__(self) -> None:
        self.config = self.sandbox_context.config
        self._shared = [Slot(index) for index in range(2 * self.config.turns_at_once)]
        self._of_tasks: dict[ConversationKey, Slot] = {}
        self.on_task_slot: Callable[[], None] = lambda: None
        self._spec = runtimes.in_command(self.config.command)

    @property
    def _slots(self) -> list[Slot]:
        return [*self._shared, *self._of_tasks.values()]

    def task_slots(self) -> list[Slot]:
        return list(self._of_tasks.values())

    def slots_of(self, task_id: str) -> list[Slot]:
        return [slot for slot in self._of_tasks.values() if slot.last_used_by.task == task_id]

    async def release(self, slot: Slot, *, even_if_lent: bool = False) -> bool:
        """End a task's processes. Return whether it did, which it does not if a turn has come."""
        async with slot.lock:
            if slot.lent_to and not even_if_lent:
                return False
            await self._stop_runtime(slot)
            if not slot.lent_to and self._of_tasks.get(slot.last_used_by) is slot:
                del self._of_tasks[slot.last_used_by]
        return True

    def lend(self, key: ConversationKey) -> Slot:
        slot = self._best_free(key)
        assert slot, "the scheduler starts no more turns than there are slots"
        if not slot.has(key):
            self.drop_session(key)  # A conversation has one session; it moves here.
        slot.lent_to = key
        slot.drop_old_threads(key)
        return slot

    def slot_for(self, key: ConversationKey) -> Slot:
        """Return where a conversation's session is, or could be opened outside a turn."""
        its_own = (slot for slot in self._slots if slot.has(key) or slot.lent_to == key)
        if slot := next(its_own, None) or self._best_free(key):
            return slot
        raise RuntimeFailure("all my runtimes are busy. Try again when a turn has ended.")

    def session_of(self, key: ConversationKey) -> AcpSession | None:
        alive = (slot for slot in self._slots if slot.runtime and slot.runtime.is_alive)
        return next((slot.sessions[key] for slot in alive if key in slot.sessions), None)

    def _best_free(self, key: ConversationKey) -> Slot | None:
        """Prefer the process that has the conversation's session, and then one that is running."""
        if key.task:
            return self._of_task(key)
        count = self.config.turns_at_once
        group = self._shared[count:] if key.guests else self._shared[:count]
        free = (slot for slot in group if slot.lent_to is None)
        return min(
            free,
            key=lambda x: (
                x.is_needed_by_others(key),
                not x.has(key),
                bool(x.runtime) and x.last_used_by.guests != key.guests,
                not x.runtime,
                len(x.sessions),
            ),
            default=None,
        )

    def _of_task(self, key: ConversationKey) -> Slot:
        if key not in self._of_tasks:
            taken = {slot.index for slot in self._of_tasks.values()}
            index = min(set(range(len(taken) + 1)) - taken)
            self._of_tasks[key] = Slot(index, last_used_by=key)
            self.on_task_slot()
        return self._of_tasks[key]

    def is_lent_to(self, key: ConversationKey) -> bool:
        return any(slot.lent_to == key for slot in self._slots)

    def drop_session(self, key: ConversationKey) -> None:
        for slot in self._slots:
            slot.sessions.pop(key, None)

    def end_detached(self, place: ConversationKey) -> bool:
        """In a task that includes its servers, however they were started."""
        there = (x.sandbox for x in self.task_slots() if place.includes(x.last_used_by))
        ended = [sandbox.servers.end() for sandbox in there if sandbox]
        ended += [slot.sandbox.end_detached(place) for slot in self._slots if slot.sandbox]
        return any(ended)

    def drop_sessions(self, matches: Callable[[ConversationKey], bool]) -> None:
        for slot in self._slots:
            slot.sessions = {key: x for key, x in slot.sessions.items() if not matches(key)}

    async def runtime_in(
        self, slot: Slot, key: ConversationKey, watch: Callable[[bool, object], None]
    ) -> tuple[Runtime, Sandbox]:
        slot.last_used_by, slot.used_at = key, time.monotonic()
        if key.task:  # It may have been released while its caller waited for the lock.
            self._of_tasks[key] = slot
            self.on_task_slot()
        runtime, sandbox = slot.runtime, slot.sandbox
        if runtime and sandbox and (runtime.is_prompted or await self._can_keep(slot, sandbox)):
            runtime.on_message = watch
            # Not when they are dropped: a turn may be running then, and closing would cancel it.
            await runtime.close_sessions(excluding=[each.id for each in slot.sessions.values()])
            if runtime.is_alive:
                return runtime, sandbox
        await self._stop_runtime(slot)
        try:
            runtime, sandbox = await self._start(slot, watch)
        except BaseException:
            await self._stop_runtime(slot)
            raise
        found = runtime.spec
        if found.agent_name and self._spec is runtimes.UNKNOWN:  # It is behind a wrapper.
            self._spec = found
            has_other_needs = self.config.sandbox and found.needs != runtimes.UNKNOWN.needs
            if found.mcp_config_arguments or has_other_needs:
                return await self.runtime_in(slot, key, watch)
            sandbox.purpose = self._purpose(key)
        if self.config.lacks_sandbox and not found.agent_name:
            await self._stop_runtime(slot)
            log.error("%s", self.config.support)
            raise RuntimeFailure(_CANNOT_ASK)
        return runtime, sandbox

    async def _start(
        self, slot: Slot, watch: Callable[[bool, object], None]
    ) -> tuple[Runtime, Sandbox]:
        slot.signed_in_at = self._signed_in_at()
        log.info("Starting %s", self.config.command[0])  # Its arguments may hold a secret.
        sandbox = slot.sandbox = Sandbox(self.sandbox_context, self._purpose(slot.last_used_by))
        sandbox.access.asker = lambda: self.request_in(slot.last_used_by)
        sandbox.on_excess = lambda why: self.on_excess(sandbox.access.asker(), why)
        try:
            await sandbox.start(asyncio.subprocess.PIPE)
        except OSError as error:
            raise failures.would_not_start(error) from None
        runtime = slot.runtime = Runtime(sandbox.process, sandbox.tree, sandbox.own_processes)
        runtime.on_message, runtime.on_tool_result = watch, sandbox.note_result
        sandbox.access.running_commands = lambda: runtime.running_commands
        sandbox.access.mark_blocked = runtime.mark_blocked
        sandbox.seconds_held = lambda: runtime.seconds_held
        self.ledger.save_process_tree(runtime.process_tree)
        await runtime.initialize()
        return runtime, sandbox

    def _purpose(self, key: ConversationKey) -> SandboxPurpose:
        granted = self.sandbox_context.approvals.granted(self.request_in(key))
        permits = fixed_at_start(granted if self.config.sandbox else ())
        checkout = self.checkout_of(key)
        if checkout is None or not checkout.exists:
            return SandboxPurpose(self.config.command, self._spec, key.guests, permits)
        made_at = checkout.info.created_at
        return SandboxPurpose(
            self.config.command, self._spec, key.guests, permits, checkout, made_at
        )

    async def _can_keep(self, slot: Slot, sandbox: Sandbox) -> bool:
        is_same = sandbox.purpose == self._purpose(slot.last_used_by)
        return is_same and not self._needs_new_sign_in(slot) and await sandbox.is_up_to_date()

    async def stop(self, *, even_if_busy: bool = False) -> None:
        slots = [slot for slot in self._slots if even_if_busy or not (slot.lent_to or slot.opening)]
        await asyncio.gather(*map(self._stop_runtime, slots))

    def _needs_new_sign_in(self, slot: Slot) -> bool:
        """Runtimes read their sign-in only when they start."""
        is_signed_out = slot.runtime is not None and slot.runtime.is_signed_out
        return is_signed_out or slot.signed_in_at != self._signed_in_at()

    def _signed_in_at(self) -> int:
        try:
            return (self.config.state / runtimes.SIGNED_IN_FILE).stat().st_mtime_ns
        except OSError:
            return 0

    async def _stop_runtime(self, slot: Slot) -> None:
        runtime, sandbox = slot.runtime, slot.sandbox
        slot.runtime = slot.sandbox = None
        slot.sessions.clear()
        try:
            if runtime:
                await runtime.stop()
                self.ledger.forget_process_tree(runtime.process_tree)
        finally:
            if sandbox:
                await sandbox.close()
