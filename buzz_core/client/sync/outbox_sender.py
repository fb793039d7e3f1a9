"""Send what is in the outbox: once each, and in order."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.client.transport.publishing import publish_once
from buzz_core.errors import (
    Busy,
    BuzzError,
    Conflict,
    InvalidInput,
    ParentMissing,
    Refused,
    StorageError,
    Unreachable,
)
from buzz_core.nostr import Event
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.chat.messages import Thread
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5


class OutboxSender:
    def __init__(
        self, client: LiveClient, outbox: Outbox, on_sent: Callable[[str, Event], None]
    ) -> None:
        """`on_sent` gets the channel and the event of each message that the relay accepts."""
        self._client = client
        self._state = client.state
        self._outbox = outbox
        self._on_sent = on_sent
        self._has_work = asyncio.Event()
        self._results: dict[int, asyncio.Future[Event | BuzzError]] = {}
        self.read_entries()

    def post(self, entry: OutboxEntry) -> int:
        number = self._outbox.add(entry)
        self.read_entries()
        self._has_work.set()
        return number

    def withdraw(self, entry: OutboxEntry) -> None:
        was_removed = self._outbox.remove_if_unsent(entry)
        self.read_entries()
        if not was_removed:
            raise Conflict("That message may have arrived already. Wait until you are online.")

    async def wait_until_sent(self, number: int) -> Event:
        """Wait until an entry that was just posted is accepted, or raise its refusal."""
        self._results[number] = asyncio.get_running_loop().create_future()
        result = await asyncio.shield(self._results[number])
        if isinstance(result, BuzzError):
            raise result
        return result

    async def run(self) -> None:
        self._state.listen(self._wake_when_online)
        while True:
            self._has_work.clear()
            delay = None
            try:
                while entry := self._outbox.next_to_send():
                    await self._send(entry)
            except (Unreachable, Busy, StorageError) as error:
                log.info("Will send again: %s", error)
                delay = max(error.retry_seconds, 1) if isinstance(error, Busy) else _RETRY_SECONDS
            self.read_entries()
            await wait_for_event(self._has_work, delay)

    async def _send(self, entry: OutboxEntry) -> None:
        try:
            event = await self._sign_or_publish(entry)
        except Busy:
            raise
        except (Refused, InvalidInput) as refusal:
            if isinstance(refusal, ParentMissing) and _is_command_in_thread(entry):
                # Its thread has been deleted, but the agent must still get it.
                self._sign(replace(entry, thread_root=None))
                return
            self._outbox.refuse(entry, str(refusal))
            self.read_entries()
            self._resolve(entry, refusal)
            return
        if event:
            self._outbox.remove(entry)
            waiting = self._state.outbox_entries
            self._state.set_outbox_entries([x for x in waiting if x.number != entry.number])
            self._resolve(entry, event)

    async def _sign_or_publish(self, entry: OutboxEntry) -> Event | None:
        """Sign an entry that has no event yet. Otherwise send it, and return what was stored."""
        if entry.event is None:  # Dated when it first goes out, not when it was written.
            await self._join(entry.channel)
            self._sign(entry)
            return None

        async def send(event: Event) -> None:
            # With its event known, the entry gives way to the message as soon as that arrives.
            signed = replace(entry, event=event)
            waiting = self._state.outbox_entries
            self._state.set_outbox_entries(
                [signed if x.number == entry.number else x for x in waiting]
            )
            await self._client.sync.send(event)
            self._on_sent(entry.channel, event)

        sign_again = partial(self._sign, entry)
        return await publish_once(entry.event, send, self._client.http.query, sign_again=sign_again)

    async def _join(self, channel: str) -> None:
        """Writing in a channel joins it."""
        await self._client.sync.connection()
        if conversation := self._state.conversations.get(channel):
            with suppress(Refused):  # The message's own refusal will say why.
                await self._client.join(conversation)

    def _sign(self, entry: OutboxEntry) -> Event | None:
        return self._outbox.set_event(entry, self._client.identity.sign(entry.template()))

    def _resolve(self, entry: OutboxEntry, result: Event | BuzzError) -> None:
        if waiting := self._results.pop(entry.number, None):
            waiting.set_result(result)

    def _wake_when_online(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.ConnectionChanged):
            self._has_work.set()

    def read_entries(self) -> None:
        self._state.set_outbox_entries(self._outbox.entries())


def _is_command_in_thread(entry: OutboxEntry) -> bool:
    return bool(entry.event and Thread.of(entry.event) and OwnerCommand.parse(entry.text))
