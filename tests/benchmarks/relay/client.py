"""A load generator that does as little as it can, since it shares the cores with the relay.

Events are signed and framed before the clock starts. Answers are counted, and not decoded.
"""

import asyncio
import base64
import json
import os
import statistics
import time
from contextlib import asynccontextmanager

from buzz_core.nostr import Keys, nip42

_TEXT, _PING, _PONG = 0x81, 0x89, 0x8A
_WAIT_SECONDS = 120


def frame(payload, first=_TEXT):
    """RFC 6455's masked frame."""
    size, mask = len(payload), os.urandom(4)
    length = bytes([0x80 | size]) if size < 126 else b"\xfe" + size.to_bytes(2)
    masked = int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])
    return bytes([first]) + length + mask + masked.to_bytes(size)


def event_frame(template, keys):
    return frame(b'["EVENT",' + template.sign(keys).to_json() + b"]")


def request_frame(id_, wanted):
    return frame(json.dumps(["REQ", id_, wanted]).encode())


async def median_ms(action, times):
    samples = []
    for number in range(times):
        start = time.perf_counter()
        await action(number)
        samples.append((time.perf_counter() - start) * 1000)
    return statistics.median(samples)


class Client(asyncio.Protocol):
    def __init__(self, keys):
        self.keys, self.challenge = keys, None
        self._events = self._oks = self._ends = 0
        self._unread, self._is_open, self._failure = b"", False, None
        self._changed = None

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self._failure = self._failure or "the relay hung up"
        self._wake()

    def data_received(self, data):
        data, at = self._unread + data, 0
        if not self._is_open and b"\r\n\r\n" in data:
            self._is_open, at = True, data.index(b"\r\n\r\n") + 4
        total = len(data)
        while (self._is_open and at + 4 <= total) or data[at:] == b"\x89\0":
            size, start = data[at + 1], at + 2
            if size == 126:
                size, start = data[start] << 8 | data[start + 1], at + 4
            elif size == 127:
                size, start = int.from_bytes(data[start : at + 10]), at + 10
            if start + size > total:
                break
            if data.startswith(b'["EV', start):
                self._events += 1
            else:
                self._note(data[at], data[start : start + size])
            at = start + size
        self._unread = data[at:]
        self._wake()

    def _note(self, first, payload):
        if first == _PING:
            self.transport.write(frame(payload, _PONG))
        elif payload.startswith(b'["OK"') and b"true" in payload[70:80]:
            self._oks += 1
        elif payload.startswith(b'["EOSE"'):
            self._ends += 1
        elif payload.startswith(b'["AUTH"'):
            self.challenge = json.loads(payload)[1]
        else:
            self._failure = payload

    def _wake(self):
        if self._changed and not self._changed.done():
            self._changed.set_result(None)

    async def until(self, condition):
        while not condition():
            assert self._failure is None, self._failure
            self._changed = asyncio.get_running_loop().create_future()
            await self._changed

    async def send(self, framed):
        self.transport.write(framed)

    async def accepted(self, count=1):
        await self.until(lambda: self._oks >= count)
        self._oks -= count

    async def publish_all(self, frames, in_flight):
        sent = 0
        async with asyncio.timeout(_WAIT_SECONDS):
            while sent < len(frames):
                await self.until(lambda sent=sent: sent - self._oks < in_flight)
                more = frames[sent : self._oks + in_flight]
                self.transport.write(b"".join(more))
                sent += len(more)
            await self.accepted(len(frames))

    async def request(self, framed):
        """Return the number of stored events."""
        self.transport.write(framed)
        await self.until(lambda: self._ends)
        count, self._events, self._ends = self._events, 0, 0
        return count

    async def subscribe(self, id_, wanted):
        return await self.request(request_frame(id_, wanted))

    async def hear(self, count):
        await self.until(lambda: self._events >= count)
        self._events -= count


@asynccontextmanager
async def connections(address, *, logs_in):
    """Yield a function that opens one more client."""
    clients = []

    async def connect(keys=None):
        clients.append(client := Client(keys or Keys.generate()))
        loop = asyncio.get_running_loop()
        await loop.create_connection(lambda: client, address.host, address.port)
        client.transport.write(
            f"GET / HTTP/1.1\r\nHost: {address.host}:{address.port}\r\n"
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode()
        )
        await client.until(lambda: client.challenge if logs_in else client._is_open)
        if logs_in:
            login = nip42.answer(client.challenge, address).sign(client.keys)
            await client.send(frame(b'["AUTH",' + login.to_json() + b"]"))
            await client.accepted()
        return client

    try:
        yield connect
    finally:
        for client in clients:
            client.transport.close()
