"""A load generator that does as little as it can, since it shares the cores with the relay."""

import json
import statistics
import time
from contextlib import asynccontextmanager

import aiohttp

from buzz_core.nostr import Keys, nip42


def event_frame(template, keys):
    return b'["EVENT",' + template.sign(keys).to_json() + b"]"


async def median_ms(action, times):
    samples = []
    for number in range(times):
        start = time.perf_counter()
        await action(number)
        samples.append((time.perf_counter() - start) * 1000)
    return statistics.median(samples)


class Client:
    def __init__(self, socket, keys):
        self.socket, self.keys = socket, keys

    async def send(self, frame):
        await self.socket.send_frame(frame, aiohttp.WSMsgType.TEXT)

    async def accepted(self):
        answer = json.loads(await self.socket.receive_str())
        assert answer[0] == "OK" and answer[2] is True, answer

    async def publish_all(self, frames, in_flight):
        for number, frame in enumerate(frames):
            if number >= in_flight:
                await self.accepted()
            await self.send(frame)
        for _ in frames[:in_flight]:
            await self.accepted()

    async def subscribe(self, id_, wanted):
        """Return the number of stored events."""
        await self.socket.send_json(["REQ", id_, wanted])
        count = 0
        while '"EOSE"' not in (head := (await self.socket.receive_str())[:10]):
            count += '"EVENT"' in head
        return count

    async def hear(self, count):
        for _ in range(count):
            assert '"EVENT"' in (await self.socket.receive_str())[:10]


@asynccontextmanager
async def connections(address, *, logs_in):
    """Yield a function that opens one more client."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        async def connect(keys=None):
            client = Client(await http.ws_connect(address.websocket), keys or Keys.generate())
            if logs_in:
                _, challenge = await client.socket.receive_json()
                login = nip42.answer(challenge, address).sign(client.keys)
                await client.send(b'["AUTH",' + login.to_json() + b"]")
                await client.accepted()
            return client

        yield connect
