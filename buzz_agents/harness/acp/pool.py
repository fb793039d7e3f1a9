"""The runtime processes, each started when first needed and lent to one turn at a time."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.sessions import AcpSession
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


@dataclass(kw_only=True)
class RuntimePool:
    config: HarnessConfig
    ledger: Ledger

    def __post_init__(self) -> None:
        self._slots = [Slot(index) for index in range(self.config.limits.agents)]

    def lend(self, key: ConversationKey) -> Slot:
        """Prefer the process that has the conversation's session, and then one that is running."""
        free = (slot for slot in self._slots if slot.lent_to is None)
        slot = min(free, key=lambda x: (key not in x.sessions, not x.runtime, len(x.sessions)))
        if key not in slot.sessions:
            self.drop_session(key)  # A conversation has one session; it moves here.
        slot.lent_to = key
        return slot

    def is_lent_to(self, key: ConversationKey) -> bool:
        return any(slot.lent_to == key for slot in self._slots)

    def drop_session(self, key: ConversationKey) -> None:
        for slot in self._slots:
            slot.sessions.pop(key, None)

    def drop_sessions_in(self, channel: str) -> None:
        for slot in self._slots:
            slot.sessions = {key: x for key, x in slot.sessions.items() if key.channel != channel}

    async def runtime_in(self, slot: Slot, watch: Callable[[bool, object], None]) -> Runtime:
        if (runtime := slot.runtime) and runtime.is_alive:
            runtime.on_message = watch
            # Not when they are dropped: a turn may be running then, and closing would cancel it.
            await runtime.close_sessions(excluding=[each.id for each in slot.sessions.values()])
            if runtime.is_alive:
                return runtime
        await self._stop_runtime(slot)
        config = self.config
        log.info("Starting %s", config.command[0])  # Its arguments may hold a secret.
        runtime = slot.runtime = await Runtime.start(
            config.command, config.workdir, environment.for_runtime(config)
        )
        runtime.on_message = watch
        try:
            self.ledger.save_process_tree(runtime.process_tree)
            await runtime.initialize()
        except BaseException:
            await self._stop_runtime(slot)
            raise
        return runtime

    async def stop(self, *, even_if_busy: bool = False) -> None:
        slots = [slot for slot in self._slots if even_if_busy or slot.lent_to is None]
        await asyncio.gather(*map(self._stop_runtime, slots))

    async def _stop_runtime(self, slot: Slot) -> None:
        runtime = slot.runtime
        slot.runtime = None
        slot.sessions.clear()
        if runtime:
            await runtime.stop()
            self.ledger.forget_process_tree(runtime.process_tree)
