"""Send a private reminder to its author again when it falls due (NIP-ER).

Each process tells only its own subscribers, so several do not repeat each other.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from buzz_core.nostr import Event
from buzz_core.protocol.chat import reminders
from relay.read.hub import SubscriptionHub
from relay.read.query_service import QueryService
from relay.refusal import Refusal

_LONGEST_SLEEP_SECONDS = 600  # A timer stands still while the machine sleeps.


class DueReminders:
    def __init__(self, queries: QueryService, hub: SubscriptionHub) -> None:
        self._queries = queries
        self._hub = hub
        self._waiting: dict[tuple[str, str | None], asyncio.Task[None]] = {}

    def watch(self, reminder: Event) -> None:
        """It takes the place of its earlier version."""
        address = (reminder.pubkey, reminder.value("d"))
        if earlier := self._waiting.pop(address, None):
            earlier.cancel()
        if (due := reminders.due_at(reminder) or 0) > time.time():
            self._waiting[address] = asyncio.create_task(self._send(address, reminder.id, due))

    def reload_state(self, stored: Iterable[Event]) -> None:
        self.stop()
        for reminder in stored:
            self.watch(reminder)

    def stop(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].cancel()

    async def _send(self, address: tuple[str, str | None], id_: str, due: int) -> None:
        while (left := due - time.time()) > 0:
            await asyncio.sleep(min(left, _LONGEST_SLEEP_SECONDS))
        with suppress(Refusal):  # The failure is logged, and a client keeps the time itself too.
            if undeleted := await self._queries.with_snapshot(lambda store: store.event(id_)):
                self._hub.deliver(undeleted)
        del self._waiting[address]
