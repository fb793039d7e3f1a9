"""What a harness does by the clock: heartbeats, stopping idle runtimes, and leaving."""

import asyncio
import logging
import time
from collections.abc import Callable

from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.scheduling import idleness
from buzz_agents.harness.scheduling.dispatcher import Dispatcher
from buzz_agents.harness.turn.runner import Turns

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
_JOB_CHECK_SECONDS = 60


class Timers:
    def __init__(self, turns: Turns, dispatcher: Dispatcher, delegation: Delegation) -> None:
        self._settings, self._member, self._pool = turns.settings, turns.member, turns.pool
        self._dispatcher, self._delegation = dispatcher, delegation

    async def run(self, leave: Callable[[], None]) -> None:
        settings, beat_at = self._settings, time.monotonic() + self._settings.heartbeat_interval
        check_at = 0.0
        while (
            settings.heartbeat_interval
            or settings.idle_pool_sleep
            or settings.exit_after_inactivity
        ):
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            if self._may_leave and now >= check_at:
                if await idleness.awaits_jobs(self._member):
                    check_at = now + min(settings.exit_after_inactivity, _JOB_CHECK_SECONDS)
                elif self._may_leave:  # Work may have come while it asked.
                    log.info("It has had nothing to do for %d seconds, so it exits", self._idle_for)
                    leave()
                    return
            if settings.heartbeat_interval and settings.owner and now >= beat_at:
                beat_at = now + settings.heartbeat_interval
                self._dispatcher.beat()
            elif 0 < settings.idle_pool_sleep <= self._idle_for:
                await self._pool.stop()

    @property
    def _idle_for(self) -> float:
        return time.monotonic() - self._dispatcher.last_active if self._dispatcher.is_idle else 0

    @property
    def _may_leave(self) -> bool:
        """What it has yet to read may be work, unless there is no relay to read it from."""
        is_reading = bool(self._dispatcher.behind or self._delegation.endings_in_hand)
        is_due = 0 < self._settings.exit_after_inactivity <= self._idle_for
        return is_due and not (is_reading and not self._member.state.offline_reason)
