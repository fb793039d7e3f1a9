"""The same four workloads against each relay."""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from buzz_core.protocol import channels, messages
from buzz_core.protocol.channels import Channel
from tests.benchmarks.relay import contenders
from tests.benchmarks.relay.client import connections, event_frame, median_ms
from tests.benchmarks.text import sentence

RUNS = 3
COLUMNS = ("Ingest/s", "Page ms", "Delivery ms", "Fan-out/s")


class Workloads:
    def __init__(self, connect, needs_channels):
        self.connect, self.needs_channels, self.chance = connect, needs_channels, random.Random(1)

    async def channel(self, client):
        id_ = channels.new_id()
        if self.needs_channels:
            await client.publish_all([event_frame(Channel(id_, "room").create(), client.keys)], 1)
        return id_

    def posts(self, client, channel, count):
        templates = (messages.post(channel, sentence(self.chance)) for _ in range(count))
        return [event_frame(template, client.keys) for template in templates]

    async def run(self):
        writers = [await self.connect() for _ in range(4)]
        busy = await self.channel(writers[0])
        ingest = await self.ingest(writers, busy)
        page = await self.page(await self.connect(), busy)
        return ingest, page, await self.delivery(writers[1]), await self.fan_out(writers[2])

    async def ingest(self, writers, channel):
        batches = [self.posts(writer, channel, 1500) for writer in writers]
        start = time.perf_counter()
        await asyncio.gather(*(w.publish_all(b, 32) for w, b in zip(writers, batches, strict=True)))
        return 6000 / (time.perf_counter() - start)

    async def page(self, reader, channel):
        async def read(_):
            assert (
                await reader.subscribe("page", {"kinds": [9], "#h": [channel], "limit": 50}) == 50
            )

        return await median_ms(read, 200)

    async def listeners(self, writer, count):
        channel, readers = await self.channel(writer), [await self.connect() for _ in range(count)]
        for reader in readers:
            await reader.subscribe("live", {"kinds": [9], "#h": [channel]})
        return channel, readers

    async def delivery(self, writer):
        channel, (reader,) = await self.listeners(writer, 1)
        samples = []
        for frame in self.posts(writer, channel, 200):
            start = time.perf_counter()
            await writer.send(frame)
            await reader.hear(1)
            samples.append((time.perf_counter() - start) * 1000)
            await writer.accepted()
        return statistics.median(samples)

    async def fan_out(self, writer):
        channel, readers = await self.listeners(writer, 50)
        frames, start = self.posts(writer, channel, 100), time.perf_counter()
        await asyncio.gather(writer.publish_all(frames, 32), *(each.hear(100) for each in readers))
        return 5000 / (time.perf_counter() - start)


async def measure(name):
    is_ours = name == "buzz-relay"
    with tempfile.TemporaryDirectory() as folder:
        async with (
            contenders.ALL[name](Path(folder)) as address,
            connections(address, logs_in=is_ours) as connect,
        ):
            return await Workloads(connect, needs_channels=is_ours).run()


async def report():
    runs = [{name: await measure(name) for name in contenders.ALL} for _ in range(RUNS)]
    print("| Relay |", " | ".join(COLUMNS), "|\n|---|---|---|---|---|")
    for name in contenders.ALL:
        ingest, page, delivery, fan_out = map(
            statistics.median, zip(*(run[name] for run in runs), strict=True)
        )
        print(f"| {name} | {ingest:,.0f} | {page:.2f} | {delivery:.2f} | {fan_out:,.0f} |")
