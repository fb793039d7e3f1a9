"""Ingest on PostgreSQL beside SQLite, and delivery from one process to another."""

import asyncio
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.benchmarks.relay.client import connections
from tests.benchmarks.relay.contenders import ours
from tests.benchmarks.relay.race import Workloads, race
from tests.support.postgres import running_postgres


async def across(url):
    with tempfile.TemporaryDirectory() as folder:
        start = partial(ours, Path(folder), f"--database={url}")
        async with (
            start() as (_, first),
            start() as (_, second),
            connections(first, logs_in=True) as to_first,
            connections(second, logs_in=True) as to_second,
        ):
            load, writer, samples = Workloads(to_second, True), await to_first(), []
            channel, (reader,) = await load.listeners(writer, 1)
            for frame in load.posts(writer, channel, 500):
                sent_at = time.perf_counter()
                await writer.send(frame)
                await reader.hear(1)
                samples.append((time.perf_counter() - sent_at) * 1000)
                await writer.accepted()
            return samples


async def main():
    with running_postgres(is_durable=True) as server:
        stores = {
            "SQLite": ours,
            "PostgreSQL": lambda folder: ours(folder, f"--database={server.new_database()}"),
        }
        await race(stores, logs_in=stores)
        samples = await across(server.new_database())
    median, p95 = statistics.median(samples), statistics.quantiles(samples, n=20)[-1]
    print(f"Delivery across processes: median {median:.1f} ms, 95th percentile {p95:.1f} ms")


if __name__ == "__main__":
    asyncio.run(main())
