"""The socket on which Buzz's desktop app pairs a phone (NIP-AB).

Both devices use new keys, so neither can log in to a closed relay. This socket needs no login, and
has nothing to do with the community: it only hands a few small encrypted events to one listener.
"""

import asyncio
import time
from contextlib import suppress

import msgspec
from aiohttp import WSMsgType, web

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, nip44
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from relay import limits, refusal
from relay.refusal import Refusal
from relay.server import frames
from relay.server.http import HttpError

PATH = "/pair"


class PairingRoutes:
    def __init__(self) -> None:
        self._devices: set[_Device] = set()

    def routes(self) -> list[web.RouteDef]:
        return [web.get(PATH, self._serve)]

    def stop(self) -> None:
        for device in self._devices:
            device.drop()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        if len(self._devices) >= limits.PAIRING_SOCKETS:
            raise HttpError(503, refusal.rate_limited("too many connections"))
        device = _Device(request, self._devices)
        self._devices.add(device)
        try:
            await device.run()
        finally:
            self._devices.discard(device)
        return device.socket


class _Device:
    def __init__(self, request: web.Request, everyone: "set[_Device]") -> None:
        self.socket = web.WebSocketResponse(
            max_msg_size=limits.PAIRING_FRAME_BYTES + 1, compress=False
        )
        self._request = request
        self._everyone = everyone
        self._subscription = self._key = ""
        self._published = 0

    async def run(self) -> None:
        await self.socket.prepare(self._request)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(limits.PAIRING_SECONDS):
                for _ in range(limits.PAIRING_FRAMES):
                    message = await self.socket.receive()
                    if message.type is not WSMsgType.TEXT:
                        break
                    await self._send(*await self._answer(message.data))

    def drop(self) -> None:
        if transport := self._request.transport:
            transport.abort()

    async def _answer(self, data: str) -> tuple[object, ...]:
        try:
            frame = frames.parse(data)
        except frames.MalformedRequest as problem:
            return ("CLOSED", problem.id, str(refusal.invalid(problem)))
        except InvalidInput as problem:
            return ("NOTICE", f"invalid message: {problem}")
        try:
            match frame:
                case frames.Publish(event):
                    await self._pass_on(event)
                    return ("OK", event.id, True, "")
                case frames.Subscribe(id_, filters):
                    self._listen(id_, filters)
                    return ("EOSE", id_)
                case frames.Unsubscribe(id_):
                    if id_ == self._subscription:
                        self._subscription = self._key = ""
                    return ("CLOSED", id_, "")
            raise refusal.invalid("this socket takes only EVENT, REQ and CLOSE")
        except Refusal as refused:
            if isinstance(frame, frames.Publish | frames.Authenticate):
                return ("OK", frame.event.id, False, str(refused))
            return ("CLOSED", frame.id, str(refused))

    def _listen(self, id_: str, filters: list[Filter]) -> None:
        wanted, *others = filters
        keys = list(tags.people_wanted(wanted) or ())
        if others or set(wanted.kinds or [Kind.PAIRING]) != {Kind.PAIRING} or len(keys) != 1:
            raise refusal.invalid(f"give one filter, for kind {int(Kind.PAIRING)} and one #p")
        if self._subscription or not is_hex_id(keys[0]) or self._listener_for(keys[0]):
            raise refusal.error("a socket listens for one key, and a key has one listener")
        self._subscription, self._key = id_, keys[0]

    async def _pass_on(self, event: Event) -> None:
        self._published += 1
        if self._published > limits.PAIRING_EVENTS:
            raise refusal.rate_limited("too many events for one pairing")
        keys = tags.people_of(event)
        if event.kind != Kind.PAIRING or len(event.tags) != 1 or not keys:
            raise refusal.invalid(f"only kind {int(Kind.PAIRING)} with one p tag is passed on")
        if abs(event.created_at - time.time()) > limits.PAIRING_SECONDS:
            raise refusal.invalid("event timestamp too far from server time")
        if not (nip44.looks_encrypted(event.content) and event.is_authentic()):
            raise refusal.invalid("the event must be signed, and encrypted with NIP-44")
        with suppress(ConnectionError):
            if listener := self._listener_for(keys[0]):
                return await listener._send("EVENT", listener._subscription, event)
        raise refusal.error("no live subscriber for that key")

    def _listener_for(self, key: str) -> "_Device | None":
        return next((each for each in self._everyone if each._key == key), None)

    async def _send(self, *parts: object) -> None:
        await self.socket.send_frame(msgspec.json.encode(parts), WSMsgType.TEXT)
