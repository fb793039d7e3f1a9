"""The runtime processes, each started when first needed and lent to one turn at a time."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from buzz_agents.config import runtimes
from buzz_agents.harness.acp.failures import RuntimeFailure
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.session import AcpSession
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.state.ledger import Ledger

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Slot:
    index: int
    lent_to: ConversationKey | None = None
    runtime: Runtime | None = None
    sessions: dict[ConversationKey, AcpSession] = field(default_factory=dict)
    opening: ConversationKey | None = None
    signed_in_at: int = 0
    """The owner's last sign-in before its runtime started."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while it starts its runtime or opens a session, which the owner may ask for too."""

    def has(self, key: ConversationKey) -> bool:
        return key in self.sessions or key == self.opening

    def is_needed_by_others(self, key: ConversationKey) -> bool:
        """A session that had to move to another process would lose its background commands."""
        needing = {x for x, each in self.sessions.items() if each.background_askers or each.work}
        return bool(needing) and key not in needing


@dataclass(kw_only=True)
class RuntimePool:
    config: HarnessConfig
    ledger: Ledger

    def __post_init__(self) -> None:
        self._slots = [Slot(index) for index in range(self.config.limits.agents)]
        self._spec = runtimes.with_program(self.config.command[0]) or runtimes.UNKNOWN

    def lend(self, key: ConversationKey) -> Slot:
        slot = self._best_free(key)
        assert slot, "the scheduler starts no more turns than there are slots"
        if not slot.has(key):
            self.drop_session(key)  # A conversation has one session; it moves here.
        slot.lent_to = key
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
        free = (slot for slot in self._slots if slot.lent_to is None)
        return min(
            free,
            key=lambda x: (
                x.is_needed_by_others(key),
                not x.has(key),
                not x.runtime,
                len(x.sessions),
            ),
            default=None,
        )

    def is_lent_to(self, key: ConversationKey) -> bool:
        return any(slot.lent_to == key for slot in self._slots)

    def drop_session(self, key: ConversationKey) -> None:
        for slot in self._slots:
            slot.sessions.pop(key, None)

    def drop_sessions_in(self, channel: str) -> None:
        for slot in self._slots:
            slot.sessions = {key: x for key, x in slot.sessions.items() if key.channel != channel}

    async def runtime_in(self, slot: Slot, watch: Callable[[bool, object], None]) -> Runtime:
        if (runtime := slot.runtime) and runtime.is_alive and not self._needs_new_sign_in(slot):
            runtime.on_message = watch
            # Not when they are dropped: a turn may be running then, and closing would cancel it.
            await runtime.close_sessions(excluding=[each.id for each in slot.sessions.values()])
            if runtime.is_alive:
                return runtime
        await self._stop_runtime(slot)
        slot.signed_in_at = self._signed_in_at()
        config = self.config
        log.info("Starting %s", config.command[0])  # Its arguments may hold a secret.
        spec = self._spec
        command = [*config.command, *environment.mcp_arguments(config, spec)]
        runtime = slot.runtime = await Runtime.start(
            command, config.workdir, environment.for_runtime(config)
        )
        runtime.on_message = watch
        try:
            self.ledger.save_process_tree(runtime.process_tree)
            await runtime.initialize()
        except BaseException:
            await self._stop_runtime(slot)
            raise
        if runtime.spec.mcp_config_arguments and spec is not runtime.spec:  # Behind a wrapper.
            self._spec = runtime.spec
            await self._stop_runtime(slot)
            return await self.runtime_in(slot, watch)
        return runtime

    async def stop(self, *, even_if_busy: bool = False) -> None:
        slots = [slot for slot in self._slots if even_if_busy or not (slot.lent_to or slot.opening)]
        await asyncio.gather(*map(self._stop_runtime, slots))

    def _needs_new_sign_in(self, slot: Slot) -> bool:
        """Runtimes read their sign-in only when they start."""
        if slot.runtime is None or slot.runtime.is_prompted:
            return False
        return slot.runtime.is_signed_out or slot.signed_in_at != self._signed_in_at()

    def _signed_in_at(self) -> int:
        try:
            return (self.config.state / runtimes.SIGNED_IN_FILE).stat().st_mtime_ns
        except OSError:
            return 0

    async def _stop_runtime(self, slot: Slot) -> None:
        runtime = slot.runtime
        slot.runtime = None
        slot.sessions.clear()
        if runtime:
            await runtime.stop()
            self.ledger.forget_process_tree(runtime.process_tree)
