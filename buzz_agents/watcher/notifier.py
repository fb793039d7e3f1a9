"""Tell each destination what needs you, once."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from buzz_agents.watcher import delivery
from buzz_agents.watcher.folder import folder_in
from buzz_agents.watcher.notice import notice_for
from buzz_agents.watcher.schedule import Schedule
from buzz_agents.watcher.settings import Destination, NotifySettings
from buzz_agents.watcher.window_use import LastInput
from buzz_core.client.state.needs import Need
from buzz_core.errors import BuzzError, StorageError
from buzz_core.local.stores import Document

log = logging.getLogger(__name__)

_FILE = "told.json"


class DeliveryLog(Document):
    """Both are by destination."""

    told: dict[str, list[str]] = msgspec.field(default_factory=dict)
    problems: dict[str, str] = msgspec.field(default_factory=dict)
    """Why its last notification did not arrive."""

    @classmethod
    def of(cls, home: Path) -> Self:
        return cls.load(folder_in(home) / _FILE) or cls()


class Notifier:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._deliveries = DeliveryLog.of(home)
        self._schedule = Schedule(self._deliveries.told)
        self._sending: dict[str, asyncio.Task[None]] = {}

    def update(self, placed: Sequence[tuple[Need, str]], settings: NotifySettings) -> None:
        """Each need comes with its place. A slow destination holds up no other."""
        now, last_input = time.time(), LastInput.read(self._home)
        needs, places = [need for need, _ in placed], {need.id: x for need, x in placed}
        self._schedule.look(needs, now)
        self._sending = {id_: task for id_, task in self._sending.items() if not task.done()}
        for each in settings.destinations:
            due = self._schedule.due(each, needs, settings, last_input, now)
            if due and each.id not in self._sending:
                self._sending[each.id] = asyncio.create_task(self._send(each, due, places))

    async def _send(
        self, destination: Destination, needs: list[Need], places: dict[str, str]
    ) -> None:
        problems = self._deliveries.problems
        try:
            notice = notice_for(destination, [(need, places[need.id]) for need in needs])
            await delivery.deliver(destination, notice)
        except BuzzError as error:
            self._schedule.failed(destination, time.time())
            if problems.get(destination.id) == str(error):
                return
            problems[destination.id] = str(error)
            log.warning("Could not notify %s. %s", destination.label, error)
        else:
            self._schedule.sent(destination, needs, time.time())
            problems.pop(destination.id, None)
        with suppress(StorageError):  # On a full disk it still holds until we end.
            self._deliveries.save(folder_in(self._home) / _FILE)
