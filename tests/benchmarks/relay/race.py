"""The same four workloads against each relay."""

import asyncio
import random
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from buzz_core.nostr import Keys
from buzz_core.nostr.keys import verify_signature
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel
from tests.benchmarks.figures import tree_cpu_seconds
from tests.benchmarks.relay import contenders
from tests.benchmarks.relay.client import connections, event_frame, median_ms, request_frame
from tests.benchmarks.text import sentence

RUNS = 3
TURNS, PER_TURN = 20, 15
MESSAGES, FAN_OUTS = 6000, 5
COLUMNS = {
    "Ingest/s": ",.0f",
    "Its CPU for an event, µs": ".0f",
    "The load's, µs": ".0f",
    "Page ms": ".2f",
    "Delivery ms": ".2f",
    "Fan-out/s": ",.0f",
}


def signature_seconds():
    """The CPU time that libsecp256k1 takes to check one signature."""
    event = messages.post(channels.new_id(), "hello").sign(Keys.generate())
    digest, start = bytes.fromhex(event.id), time.thread_time()
    assert all(verify_signature(event.pubkey, digest, event.sig) for _ in range(2000))
    return (time.thread_time() - start) / 2000


class Workloads:
    def __init__(self, connect, needs_channels):
        self.connect, self.needs_channels, self.chance = connect, needs_channels, random.Random(1)
        self.load_seconds = 0
        """This process's CPU time during the last ingest."""

    async def channel(self, client):
        id_ = channels.new_id()
        if self.needs_channels:
            await client.publish_all([event_frame(Channel(id_, "room").create(), client.keys)], 1)
        return id_

    def posts(self, client, channel, count):
        """Numbered, since a relay that has an event already does less."""
        texts = (f"{sentence(self.chance)} {number}" for number in range(count))
        return [event_frame(messages.post(channel, text), client.keys) for text in texts]

    async def ingest(self, writers, channel, count=MESSAGES):
        batches = [self.posts(writer, channel, count // len(writers)) for writer in writers]
        start, used = time.perf_counter(), time.process_time()
        await asyncio.gather(*(w.publish_all(b, 32) for w, b in zip(writers, batches, strict=True)))
        self.load_seconds = time.process_time() - used
        return count / (time.perf_counter() - start)

    async def figures(self, pid):
        """Yield each column's name and a sample of it, stopping often to let another relay work."""
        writers = [await self.connect() for _ in range(4)]
        busy, pager = await self.channel(writers[0]), await self.connect()
        before = tree_cpu_seconds(pid)
        rate, used = await self.ingest(writers, busy), tree_cpu_seconds(pid) - before
        yield "Ingest/s", rate
        yield "Its CPU for an event, µs", used / MESSAGES * 1e6
        yield "The load's, µs", self.load_seconds / MESSAGES * 1e6
        for _ in range(TURNS):
            yield "Page ms", await self.page(pager, busy)
        quiet, (reader,) = await self.listeners(writers[1], 1)
        for _ in range(TURNS):
            yield "Delivery ms", await self.delivery(writers[1], quiet, reader)
        crowded, readers = await self.listeners(writers[2], 50)
        for _ in range(FAN_OUTS):
            yield "Fan-out/s", await self.fan_out(writers[2], crowded, readers)

    async def page(self, reader, channel):
        request = request_frame("page", {"kinds": [9], "#h": [channel], "limit": 50})

        async def read(_):
            assert await reader.request(request) == 50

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

    async def fan_out(self, writer, channel, readers):
        frames, start = self.posts(writer, channel, 100), time.perf_counter()
        await asyncio.gather(writer.publish_all(frames, 32), *(each.hear(100) for each in readers))
        return 100 * len(readers) / (time.perf_counter() - start)


async def race(starters, logs_in, runs=RUNS):
    """Print and return each relay's medians. They take turns, since the machine's speed drifts."""
    samples = defaultdict(list)
    for _ in range(runs):
        async with AsyncExitStack() as stack:
            runners = {}
            for name, start in starters.items():
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                process, address = await stack.enter_async_context(start(folder))
                is_ours = name in logs_in
                connect = await stack.enter_async_context(connections(address, logs_in=is_ours))
                runners[name] = Workloads(connect, needs_channels=is_ours).figures(process.pid)
            while runners:
                for name, runner in list(runners.items()):
                    if figure := await anext(runner, None):
                        samples[name, figure[0]].append(figure[1])
                    else:
                        del runners[name]
    medians = {name: {x: statistics.median(samples[name, x]) for x in COLUMNS} for name in starters}
    print("| Relay |", " | ".join(COLUMNS), "|\n|---" + "|---" * len(COLUMNS) + "|")
    for name, row in medians.items():
        print(f"| {name} |", " | ".join(format(row[x], form) for x, form in COLUMNS.items()), "|")
    return medians


async def report():
    medians = await race(contenders.ALL, logs_in=["buzz-relay"])
    ours, theirs = medians["buzz-relay"], medians["rust-nostr"]
    ingest, _, _, page, delivery, fan_out = (ours[x] / theirs[x] for x in COLUMNS)
    print(
        f"| Times as fast as rust-nostr | {ingest:.1f} | | | {1 / page:.1f} | {1 / delivery:.1f} "
        f"| {fan_out:.1f} |\n| Target | 5 | | | 2 | 1.5 | 3 |\n"
    )
    seconds = statistics.median(signature_seconds() for _ in range(5))
    print(
        f"Checking a signature takes {seconds * 1e6:.0f} µs, so one core can check "
        f"{1 / seconds:,.0f} a second. buzz-relay's ingest is {ours['Ingest/s'] * seconds:.0%} "
        "of that."
    )
