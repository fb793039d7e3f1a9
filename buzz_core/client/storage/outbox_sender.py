"""Send what is in the outbox: once each, and in order."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from buzz_core.client.state import notifications
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Busy, BuzzError, Conflict, Refused, Stale, StorageError, Unreachable
from buzz_core.nostr import Event
from buzz_core.protocol import messages

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5


class OutboxSender:
    def __init__(
        self,
        state: RelayState,
        outbox: Outbox,
        http: HttpClient,
        prepare: Callable[[OutboxEntry], Awaitable[None]],
        deliver: Callable[[OutboxEntry, Event], Awaitable[None]],
    ) -> None:
        self._state = state
        self._outbox = outbox
        self._http = http
        self._prepare = prepare
        self._deliver = deliver
        self._has_work = asyncio.Event()
        self._receipts: dict[int, asyncio.Future[Event | BuzzError]] = {}
        self._redated: set[str] = set()
        self._show()

    def post(self, outbox_entry: OutboxEntry) -> int:
        number = self._outbox.add(outbox_entry)
        self._show()
        self._has_work.set()
        return number

    def withdraw(self, outbox_entry: OutboxEntry) -> None:
        was_taken_back = self._outbox.take_back(outbox_entry)
        self._show()
        if not was_taken_back:
            raise Conflict("That message may have arrived already. Wait until you are online.")

    async def receipt(self, number: int) -> Event:
        """Wait until a letter that was just posted is accepted, or raise its refusal."""
        self._receipts[number] = asyncio.get_running_loop().create_future()
        result = await asyncio.shield(self._receipts[number])
        if isinstance(result, BuzzError):
            raise result
        return result

    async def run(self) -> None:
        self._state.listen(self._wake_when_online)
        while True:
            self._has_work.clear()
            delay = None
            try:
                while outbox_entry := self._outbox.next_to_send():
                    await self._step(outbox_entry)
            except (Unreachable, Busy, StorageError) as error:
                log.info("Will send again: %s", error)
                delay = max(error.retry_seconds, 1) if isinstance(error, Busy) else _RETRY_SECONDS
            self._show()
            with suppress(TimeoutError):
                # In Python 3.11, `wait_for` swallows a cancellation that comes with the wake-up.
                async with asyncio.timeout(delay):
                    await self._has_work.wait()

    async def _step(self, outbox_entry: OutboxEntry) -> None:
        if outbox_entry.event is None:  # Dated when it first goes out, not when it was written.
            await self._prepare(outbox_entry)
            self._outbox.seal(outbox_entry, self._http.identity.sign(outbox_entry.template()))
            return
        # With its event known, the letter gives way to the message as soon as that arrives.
        waiting = self._state.outbox_entries
        self._state.set_outbox_entries(
            [outbox_entry if x.number == outbox_entry.number else x for x in waiting]
        )
        try:
            await self._deliver(outbox_entry, outbox_entry.event)
        except Busy:
            raise
        except Refused as refusal:
            # An earlier try may have arrived though its answer did not.
            if not await self._is_on_relay(outbox_entry.event):
                self._refused(outbox_entry, outbox_entry.event, refusal)
                return
        self._outbox.remove(outbox_entry)
        self._state.set_outbox_entries(
            [x for x in self._state.outbox_entries if x.number != outbox_entry.number]
        )
        self._settle(outbox_entry, outbox_entry.event)

    async def _is_on_relay(self, event: Event) -> bool:
        try:
            return event in await self._http.query(messages.by_id(event.id))
        except Busy:
            raise
        except Refused:
            return False

    def _refused(self, outbox_entry: OutboxEntry, event: Event, refusal: Refused) -> None:
        if isinstance(refusal, Stale) and event.id not in self._redated:
            redated = self._http.identity.sign(outbox_entry.template())
            self._redated.add(redated.id)
            self._outbox.seal(outbox_entry, redated)
        else:
            self._outbox.refuse(outbox_entry, str(refusal))
            self._show()
            self._settle(outbox_entry, refusal)

    def _settle(self, outbox_entry: OutboxEntry, result: Event | BuzzError) -> None:
        if receipt := self._receipts.pop(outbox_entry.number, None):
            receipt.set_result(result)

    def _wake_when_online(self, notice: notifications.Notification) -> None:
        if isinstance(notice, notifications.ConnectionChanged):
            self._has_work.set()

    def _show(self) -> None:
        self._state.set_outbox_entries(self._outbox.outbox_entries())
