"""Send what is in the outbox: once each, and in order."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from buzz_core.client import notices
from buzz_core.client.bridge import Bridge
from buzz_core.client.model import Model
from buzz_core.client.outbox import Letter, Outbox
from buzz_core.errors import Busy, BuzzError, Conflict, Refused, Stale, StorageError, Unreachable
from buzz_core.nostr import Event
from buzz_core.protocol import messages

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5


class Courier:
    def __init__(
        self,
        model: Model,
        outbox: Outbox,
        bridge: Bridge,
        prepare: Callable[[Letter], Awaitable[None]],
        deliver: Callable[[Letter, Event], Awaitable[None]],
    ) -> None:
        self._model = model
        self._outbox = outbox
        self._bridge = bridge
        self._prepare = prepare
        self._deliver = deliver
        self._has_work = asyncio.Event()
        self._receipts: dict[int, asyncio.Future[Event | BuzzError]] = {}
        self._redated: set[str] = set()
        self._show()

    def post(self, letter: Letter) -> int:
        number = self._outbox.add(letter)
        self._show()
        self._has_work.set()
        return number

    def withdraw(self, letter: Letter) -> None:
        was_taken_back = self._outbox.take_back(letter)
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
        self._model.listen(self._wake_when_online)
        while True:
            self._has_work.clear()
            delay = None
            try:
                while letter := self._outbox.next_to_send():
                    await self._step(letter)
            except (Unreachable, Busy, StorageError) as error:
                log.info("Will send again: %s", error)
                delay = max(error.retry_seconds, 1) if isinstance(error, Busy) else _RETRY_SECONDS
            self._show()
            with suppress(TimeoutError):
                # In Python 3.11, `wait_for` swallows a cancellation that comes with the wake-up.
                async with asyncio.timeout(delay):
                    await self._has_work.wait()

    async def _step(self, letter: Letter) -> None:
        if letter.event is None:  # Dated when it first goes out, not when it was written.
            await self._prepare(letter)
            self._outbox.seal(letter, self._bridge.identity.sign(letter.template()))
            return
        # With its event known, the letter gives way to the message as soon as that arrives.
        waiting = self._model.letters
        self._model.set_letters([letter if x.number == letter.number else x for x in waiting])
        try:
            await self._deliver(letter, letter.event)
        except Busy:
            raise
        except Refused as refusal:
            # An earlier try may have arrived though its answer did not.
            if not await self._is_on_relay(letter.event):
                self._refused(letter, letter.event, refusal)
                return
        self._outbox.remove(letter)
        self._model.set_letters([x for x in self._model.letters if x.number != letter.number])
        self._settle(letter, letter.event)

    async def _is_on_relay(self, event: Event) -> bool:
        try:
            return event in await self._bridge.query(messages.by_id(event.id))
        except Busy:
            raise
        except Refused:
            return False

    def _refused(self, letter: Letter, event: Event, refusal: Refused) -> None:
        if isinstance(refusal, Stale) and event.id not in self._redated:
            redated = self._bridge.identity.sign(letter.template())
            self._redated.add(redated.id)
            self._outbox.seal(letter, redated)
        else:
            self._outbox.refuse(letter, str(refusal))
            self._show()
            self._settle(letter, refusal)

    def _settle(self, letter: Letter, result: Event | BuzzError) -> None:
        if receipt := self._receipts.pop(letter.number, None):
            receipt.set_result(result)

    def _wake_when_online(self, notice: notices.Notice) -> None:
        if isinstance(notice, notices.LinkChanged):
            self._has_work.set()

    def _show(self) -> None:
        self._model.set_letters(self._outbox.letters())
