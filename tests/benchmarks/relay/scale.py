"""Reads, ingest and the start, against a history of 100,000 events and one of 1,000,000.

Given a folder and sizes, it grows the history in that folder to each, and keeps it for next time.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

from buzz_core.nostr import Filter, nip98
from tests.benchmarks.figures import tree_cpu_seconds
from tests.benchmarks.relay import contenders, history
from tests.benchmarks.relay.client import connections, median_ms
from tests.benchmarks.relay.history import CHANNELS, PEOPLE, RARE, START
from tests.benchmarks.relay.race import MESSAGES, Workloads
from tests.benchmarks.text import COMMON

SIZES = (100_000, 1_000_000)


def reads(thread):
    here, me = {"h": CHANNELS[:1]}, {"p": [PEOPLE[1].public]}
    window = {"top_level": True, "include_aux": True, "include_summaries": True}
    return {
        "Channel page": Filter(kinds=[9, 40002, 40008, 40099], tags=here, limit=50),
        "Window with summaries": Filter(kinds=[9], tags=here, extensions=window),
        "Thread": Filter(kinds=[9], tags={"e": [thread]}, extensions={"depth_limit": 9}),
        "Mentions feed": Filter(tags=me, extensions={"feed_types": ["mentions"]}),
        "Search, rare word": Filter(kinds=[9], search=RARE, limit=20),
        "Search, common word": Filter(kinds=[9], search=COMMON, limit=20),
        "Search, before a date": Filter(kinds=[9], search=COMMON, until=START + 200_000, limit=20),
        "Search of profiles, common word": Filter(kinds=[0], search=COMMON),
        "Messages of two people": Filter(
            kinds=[9], authors=[x.public for x in PEOPLE[:2]], limit=50
        ),
    }


async def _time(http, url, wanted):
    """The client's signing and checking are left out, lest they hide the relay's growth."""
    body = json.dumps([wanted.to_wire()]).encode()
    logins = [nip98.authorization(PEOPLE[1], "POST", url, body) for _ in range(101)]

    async def read(number):
        async with http.post(url, data=body, headers={"Authorization": logins[number]}) as response:
            found = (await response.read()).count(b'"sig"')
            assert response.ok and (found >= 20 or wanted.kinds == [0])

    return await median_ms(read, len(logins))


async def measure(folder):
    thread = history.thread_in(folder)
    rows, start = {}, time.perf_counter()
    async with (
        contenders.ours(folder) as (process, address),
        aiohttp.ClientSession() as http,
        connections(address, logs_in=True) as connect,
    ):
        started = time.perf_counter() - start
        for name, wanted in reads(thread).items():
            rows[f"{name}, ms"] = f"{await _time(http, f'{address.http}/query', wanted):.1f}"
        load, writers = Workloads(connect, True), [await connect() for _ in range(4)]
        channel, before = await load.channel(writers[0]), tree_cpu_seconds(process.pid)
        rates = [await load.ingest(writers, channel) for _ in range(3)]
        used = (tree_cpu_seconds(process.pid) - before) / len(rates) / MESSAGES
        rows["Ingest/s"] = f"{statistics.median(rates):,.0f}"
        rows["CPU for an event, µs"] = f"{used * 1e6:.0f}"
        rows["Start, ms"] = f"{started * 1000:,.0f}"
        rows["Memory, MB"] = f"{psutil.Process(process.pid).memory_info().rss / 2**20:.0f}"
    return rows | {"File, MB": f"{(folder / 'relay.db').stat().st_size / 2**20:,.0f}"}


async def report(kept=None, *sizes):
    columns = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(kept or temporary)
        for size in map(int, sizes or SIZES):
            stored = history.grow(folder, size)
            columns[f"{stored:,} events"] = await measure(folder)
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for name in next(iter(columns.values())):
        print(f"| {name} |", " | ".join(column[name] for column in columns.values()), "|")
