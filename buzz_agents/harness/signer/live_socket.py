"""A sandbox's WebSocket, carried over one that is logged in to the relay."""

import asyncio
from dataclasses import replace

import msgspec
from aiohttp import WSMsgType, web

from buzz_agents.harness.signer.checked_signer import CheckedSigner, filters_in
from buzz_agents.harness.signer.responses import MAX_BODY_BYTES
from buzz_core import json_text
from buzz_core.client.signer_link import SignerFailure
from buzz_core.client.transport.connection import Connection
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.nostr import Event, Filter

_MAX_BACKLOG = 10_000
_MAX_REQUESTS = 2000
_MAX_FILTERS = 10
_ID_CHARACTERS = 256


async def serve(request: web.Request, signer: CheckedSigner, paced: bool) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(max_msg_size=MAX_BODY_BYTES, compress=False, timeout=1)
    async with Connection.open(signer.http.relay, signer.identity, paced) as connection:
        await socket.prepare(request)
        await _LiveSocket(socket, connection, signer).run()
    return socket


class _LiveSocket:
    def __init__(
        self, socket: web.WebSocketResponse, connection: Connection, signer: CheckedSigner
    ) -> None:
        self._socket = socket
        self._connection = connection
        self._signer = signer
        self._subscriptions: dict[str, object] = {}
        """A mark of the request that holds each id now."""
        self._requests = 0
        self._outgoing: asyncio.Queue[tuple[object, ...]] = asyncio.Queue()
        self._overflowed = asyncio.Event()

    async def run(self) -> None:
        """Whatever ends one side ends the other. A client then reconnects, and fills its gap."""
        jobs = (self._read(), self._write(), self._relay_closed(), self._overflowed.wait())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        await self._socket.close()
        for outcome in outcomes:
            if isinstance(outcome, Exception) and not isinstance(outcome, BuzzError | OSError):
                raise outcome

    async def _relay_closed(self) -> None:
        while not await self._connection.wait_closed(3600):
            pass

    async def _read(self) -> None:
        async for message in self._socket:
            if message.type is not WSMsgType.TEXT:
                return
            try:
                await self._receive(msgspec.json.decode(message.data, type=list[object]))
            except json_text.ERRORS:
                self._send("NOTICE", "invalid: malformed frame")

    async def _receive(self, frame: list[object]) -> None:
        match frame:
            case ["EVENT", fields]:
                await self._publish(msgspec.convert(fields, Event))
            case ["REQ", str(id_), *filters] if len(id_) <= _ID_CHARACTERS:
                try:
                    fields = msgspec.convert(filters, list[dict[str, object]])
                    await self._subscribe(id_, filters_in(fields, _MAX_FILTERS))
                    self._send("EOSE", id_)
                except BuzzError as error:
                    self._subscriptions.pop(id_, None)
                    self._send("CLOSED", id_, _reason(error))
            case ["CLOSE", str(id_)]:
                self._subscriptions.pop(id_, None)
            case _:
                self._send("NOTICE", "invalid: the signer takes EVENT, REQ and CLOSE")

    async def _publish(self, event: Event) -> None:
        try:
            await self._signer.check(event)
            await self._connection.publish(event)
            self._send("OK", event.id, True, "")
        except BuzzError as error:
            self._send("OK", event.id, False, _reason(error))

    async def _subscribe(self, id_: str, filters: list[Filter]) -> None:
        self._requests += 1
        if self._requests > _MAX_REQUESTS:
            raise InvalidInput("That is too many subscriptions for one socket. Open another.")
        self._subscriptions[id_] = mark = object()

        def on_event(event: Event) -> None:
            if self._subscriptions.get(id_) is mark:
                self._send("EVENT", id_, event)

        def on_closed() -> None:
            if self._subscriptions.get(id_) is mark:
                self._send("CLOSED", id_, "restricted: the relay ended this subscription")

        if (reader := self._signer.reader) is None:
            await self._connection.subscribe(filters, on_event, on_closed)
        elif allowed := await reader.allowed(filters, reader.visibility()):
            # Stored events come from the reader, whose pages are whole.
            live = [replace(each, limit=0) for each in allowed]
            await self._connection.subscribe(live, on_event, on_closed)
            for event in await reader.query([each for each in allowed if each.limit != 0]):
                on_event(event)

    def _send(self, *frame: object) -> None:
        if self._outgoing.qsize() < _MAX_BACKLOG:
            self._outgoing.put_nowait(frame)
        else:
            self._overflowed.set()

    async def _write(self) -> None:
        while True:
            frames = [await self._outgoing.get()]
            frames += (self._outgoing.get_nowait() for _ in range(self._outgoing.qsize()))
            events = [frame[-1] for frame in frames if isinstance(frame[-1], Event)]
            reader = self._signer.reader
            shown = {x.id for x in (await reader.readable(events) if reader else events)}
            for frame in frames:
                if not isinstance(frame[-1], Event) or frame[-1].id in shown:
                    await self._socket.send_str(json_text.encode(frame))


def _reason(error: BuzzError) -> str:
    return json_text.encode(SignerFailure.of(error))
