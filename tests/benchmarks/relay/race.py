"""The same four workloads against each relay."""

import asyncio
import random
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel
from tests.benchmarks.relay import contenders
from tests.benchmarks.relay.client import connections, event_frame, median_ms
from tests.benchmarks.text import sentence

RUNS = 3
TURNS, PER_TURN = 20, 15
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

    async def ingest(self, writers, channel, count=6000):
        batches = [self.posts(writer, channel, count // len(writers)) for writer in writers]
        start = time.perf_counter()
        await asyncio.gather(*(w.publish_all(b, 32) for w, b in zip(writers, batches, strict=True)))
        return count / (time.perf_counter() - start)

    async def figures(self):
        """Yield each column's name and a sample of it, stopping often to let another relay work."""
        writers = [await self.connect() for _ in range(4)]
        busy, pager = await self.channel(writers[0]), await self.connect()
        yield "Ingest/s", await self.ingest(writers, busy)
        for _ in range(TURNS):
            yield "Page ms", await self.page(pager, busy)
        quiet, (reader,) = await self.listeners(writers[1], 1)
        for _ in range(TURNS):
            yield "Delivery ms", await self.delivery(writers[1], quiet, reader)
        yield "Fan-out/s", await self.fan_out(writers[2])

    async def page(self, reader, channel):
        async def read(_):
            assert (
                await reader.subscribe("page", {"kinds": [9], "#h": [channel], "limit": 50}) == 50
            )

        return await median_ms(read, PER_TURN)

    async def listeners(self, writer, count):
        channel, readers = await self.channel(writer), [await self.connect() for _ in range(count)]
        for reader in readers:
            await reader.subscribe("live", {"kinds": [9], "#h": [channel]})
        return channel, readers

    async def delivery(self, writer, channel, reader):
        samples = []
        for frame in self.posts(writer, channel, PER_TURN):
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


async def report(starters=contenders.ALL, logs_in=("buzz-relay",)):
    """The relays take turns, since a shared machine's speed drifts by more than they differ."""
    samples = defaultdict(list)
    for _ in range(RUNS):
        async with AsyncExitStack() as stack:
            runners = {}
            for name, start in starters.items():
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                address, is_ours = await stack.enter_async_context(start(folder)), name in logs_in
                connect = await stack.enter_async_context(connections(address, logs_in=is_ours))
                runners[name] = Workloads(connect, needs_channels=is_ours).figures()
            while runners:
                for name, runner in list(runners.items()):
                    if figure := await anext(runner, None):
                        samples[name, figure[0]].append(figure[1])
                    else:
                        del runners[name]
    print("| Relay |", " | ".join(COLUMNS), "|\n|---|---|---|---|---|")
    for name in starters:
        ingest, page, delivery, fan_out = (statistics.median(samples[name, x]) for x in COLUMNS)
        print(f"| {name} | {ingest:,.0f} | {page:.2f} | {delivery:.2f} | {fan_out:,.0f} |")
