"""What a full huddle costs the relay: 25 peers, of whom 3 talk."""

import asyncio
import statistics
import struct
import tempfile
import time
from contextlib import suppress

from tests.benchmarks.figures import cpu_seconds
from tests.support import huddles
from tests.support.programs import relay_process
from tests.support.relay import clients_of, person

PEERS, TALKERS, SECONDS, FRAME_SECONDS = 25, 3, 20, 0.02
OPUS = struct.Struct(">d72x")  # The time of sending, in the 80 bytes that 32 kbit/s gives a frame.


async def talk(peer, offset):
    start = time.perf_counter() + offset
    for number in range(round(SECONDS / FRAME_SECONDS)):
        await asyncio.sleep(start + number * FRAME_SECONDS - time.perf_counter())
        await peer.speak(OPUS.pack(time.perf_counter()))


async def listen(peer, delays):
    with suppress(asyncio.CancelledError):
        while True:
            (sent,) = OPUS.unpack((await peer.audio())[-OPUS.size :])
            delays.append((time.perf_counter() - sent) * 1000)


async def report():
    with tempfile.TemporaryDirectory() as folder:
        async with relay_process(folder) as (process, address), clients_of(address) as relay:
            host = await relay.peer()
            room, delays = await huddles.start(host, await host.create()), []
            peers = [await huddles.join(relay, room, person()) for _ in range(PEERS)]
            listening = [asyncio.create_task(listen(peer, delays)) for peer in peers]
            before = cpu_seconds(process.pid)
            offsets = (n * FRAME_SECONDS / TALKERS for n in range(TALKERS))
            await asyncio.gather(*map(talk, peers, offsets))
            share = (cpu_seconds(process.pid) - before) / SECONDS
            await asyncio.sleep(0.5)
            for task in listening:
                task.cancel()
    lost = 1 - len(delays) / (TALKERS * (PEERS - 1) * SECONDS / FRAME_SECONDS)
    median, slow = statistics.median(delays), statistics.quantiles(delays, n=100)[98]
    print("| Of a core | Delay ms, median | 99th percentile | Lost |\n|---|---|---|---|")
    print(f"| {share:.1%} | {median:.1f} | {slow:.1f} | {lost:.1%} |")
