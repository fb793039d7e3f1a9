"""The runtime processes, each started when first needed and lent to one turn at a time."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.sessions import Session
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.settings import HarnessConfig
from buzz_agents.harness.state.ledger import Ledger

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Slot:
    index: int
    is_busy: bool = False
    runtime: Runtime | None = None
    sessions: dict[str, Session] = field(default_factory=dict)
    """By channel."""


class Pool:
    def __init__(self, settings: HarnessConfig, ledger: Ledger) -> None:
        self._settings = settings
        self._ledger = ledger
        self._slots = [Slot(index) for index in range(settings.agents)]

    @property
    def has_room(self) -> bool:
        return not all(slot.is_busy for slot in self._slots)

    def lend(self, channel: str) -> Slot:
        """Prefer the process that has the channel's session, and then one that is running."""
        free = (slot for slot in self._slots if not slot.is_busy)
        slot = min(free, key=lambda x: (channel not in x.sessions, not x.runtime, len(x.sessions)))
        if channel not in slot.sessions:
            self.drop_session(channel)  # A channel has one session; it moves here.
        slot.is_busy = True
        return slot

    def drop_session(self, channel: str) -> None:
        for slot in self._slots:
            slot.sessions.pop(channel, None)

    async def runtime_in(self, slot: Slot, watch: Callable[[bool, object], None]) -> Runtime:
        if (runtime := slot.runtime) and runtime.is_alive:
            runtime.on_message = watch
            # Not when they are dropped: a turn may be running then, and closing would cancel it.
            await runtime.close_sessions(but_for=[each.id for each in slot.sessions.values()])
            if runtime.is_alive:
                return runtime
        await self._empty(slot)
        settings = self._settings
        log.info("Starting %s", settings.command[0])  # Its arguments may hold a secret.
        runtime = slot.runtime = await Runtime.start(
            settings.command, settings.workdir, environment.for_runtime(settings)
        )
        runtime.on_message = watch
        try:
            self._ledger.keep_family(runtime.family)
            await runtime.introduce()
        except BaseException:
            await self._empty(slot)
            raise
        return runtime

    async def stop(self, *, even_if_busy: bool = False) -> None:
        slots = [slot for slot in self._slots if even_if_busy or not slot.is_busy]
        await asyncio.gather(*map(self._empty, slots))

    async def _empty(self, slot: Slot) -> None:
        runtime, slot.runtime = slot.runtime, None
        slot.sessions.clear()
        if runtime:
            await runtime.stop()
            self._ledger.forget_family(runtime.family)
