"""Ingest on PostgreSQL beside SQLite, and delivery from one process to another."""

import asyncio
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.benchmarks.relay.client import connections
from tests.benchmarks.relay.race import COLUMNS, Workloads
from tests.support.postgres import running_postgres
from tests.support.programs import relay_process

RUNS = 3


async def alone(*flags):
    with tempfile.TemporaryDirectory() as folder:
        async with (
            relay_process(Path(folder), "--no-rate-limit", *flags) as (_, address),
            connections(address, logs_in=True) as connect,
        ):
            return await Workloads(connect, True).run()


async def across(url):
    with tempfile.TemporaryDirectory() as folder:
        start = partial(relay_process, Path(folder), "--no-rate-limit", f"--database={url}")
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
        runs = {"SQLite": [], "PostgreSQL": []}
        for _ in range(RUNS):
            runs["SQLite"].append(await alone())
            runs["PostgreSQL"].append(await alone(f"--database={server.new_database()}"))
        samples = await across(server.new_database())
    print("| Store |", " | ".join(COLUMNS), "|\n|---|---|---|---|---|")
    for name, rows in runs.items():
        ingest, page, delivery, fan_out = map(statistics.median, zip(*rows, strict=True))
        print(f"| {name} | {ingest:,.0f} | {page:.2f} | {delivery:.2f} | {fan_out:,.0f} |")
    median, p95 = statistics.median(samples), statistics.quantiles(samples, n=20)[-1]
    print(f"Delivery across processes: median {median:.1f} ms, 95th percentile {p95:.1f} ms")


if __name__ == "__main__":
    asyncio.run(main())
