"""What people who are online cost one relay, and how fast their messages go meanwhile."""

import statistics
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from tests.benchmarks.people.crowd import Crowd
from tests.benchmarks.relay.contenders import ours

HEADING = (
    "| Online | % of a core | MB | To 20, median ms | 95th percentile "
    "| To all, median ms | A new client is ready, s |"
)


async def measure(size, processes=1, flags=(), others=()):
    """Print a row. `others` are further processes whose CPU time counts."""
    crowd = Crowd(size)
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncExitStack() as stack:
            flags = (f"--owner={crowd.owner.public}", *flags)
            relays = [
                await stack.enter_async_context(ours(Path(folder), *flags))
                for _ in range(processes)
            ]
            await crowd.arrive([address for _, address in relays], stack)
            pids = [process.pid for process, _ in relays]
            share, median, p95 = await crowd.idle([*pids, *others])
            to_all = [await crowd.deliver(crowd.general, crowd.sockets) for _ in range(5)]
            memory = sum(psutil.Process(pid).memory_info().rss for pid in pids) / 2**20
            print(
                f"| {size:,} | {share * 100:.1f} | {memory:.0f} | {median:.1f} | {p95:.1f} "
                f"| {statistics.median(to_all):.0f} | {crowd.connect_seconds:.1f} |",
                flush=True,
            )


async def main():
    print(HEADING)
    for size in (100, 400, 1000, 5000):
        await measure(size)
