"""Which needs are sent to a destination now. It is told the time, and does no I/O."""

from collections.abc import Sequence
from datetime import datetime

from buzz_agents.watcher.settings import Destination, NotifySettings
from buzz_agents.watcher.window_use import LastInput
from buzz_core.client.state.needs import Need

GATHER_SECONDS = 3
"""A task's last message, its record and its approvals come moments apart."""
MAY_PASS_SECONDS = 60
NOTICED_SECONDS = 10
"""Someone who still uses a window this long after its bell has noticed."""
RETRY_SECONDS = 30

_MAX_TOLD = 2000


class Schedule:
    def __init__(self, told: dict[str, list[str]]) -> None:
        self.told = told
        """By destination, the ids of the needs that it has had, oldest first."""
        self._seen_at: dict[str, float] = {}
        self._last_try: dict[str, tuple[float, bool]] = {}
        self._is_first_look = True

    def look(self, needs: Sequence[Need], now: float) -> None:
        """What is there at the start may have been noticed before it."""
        known, is_first = self._seen_at, self._is_first_look
        self._seen_at = {
            need.id: min(known.get(need.id, need.at if is_first and need.at else now), now)
            for need in needs
        }
        self._is_first_look = False

    def due(
        self,
        destination: Destination,
        needs: Sequence[Need],
        settings: NotifySettings,
        last_input: LastInput,
        now: float,
    ) -> list[Need]:
        tried_at, was_sent = self._last_try.get(destination.id, (-1e9, True))
        is_early = 0 <= now - tried_at < (settings.gap_seconds if was_sent else RETRY_SECONDS)
        is_quiet = settings.quiet and datetime.fromtimestamp(now).time() in settings.quiet
        if is_early or is_quiet or last_input.is_recent(now):
            return []
        told = set(self.told.get(destination.id, ()))
        since = max(destination.added_at - 1, last_input.at - NOTICED_SECONDS)
        ages = {x.id: now - at for x in needs if (at := self._seen_at[x.id]) > since}
        waiting = [
            need
            for need in needs
            if need.id in ages
            and not (need.is_silent or need.id in told)
            and (not need.may_pass or ages[need.id] >= MAY_PASS_SECONDS)
        ]
        return waiting if any(ages[need.id] >= GATHER_SECONDS for need in waiting) else []

    def sent(self, destination: Destination, needs: Sequence[Need], now: float) -> None:
        told = [*self.told.get(destination.id, ()), *(need.id for need in needs)]
        self.told[destination.id] = told[-max(_MAX_TOLD, len(needs)) :]
        self._last_try[destination.id] = (now, True)

    def failed(self, destination: Destination, now: float) -> None:
        self._last_try[destination.id] = (now, False)
