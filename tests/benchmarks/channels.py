"""Print its tables in docs/benchmarks.md. A part is `joined`, `catch-up` or `buzz`.

A number among the arguments is that of the channels, in place of 2,000.
"""

import asyncio
import contextlib
import io
import itertools
import os
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import psutil

from buzz_agents.hosting.own_relay import own_keys
from buzz_agents.watcher import control
from buzz_core.local.files import agent_folder
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import messages, reactions
from buzz_tui.storage.window_state import WindowState
from tests.benchmarks.client.measuring import app
from tests.benchmarks.figures import cpu_seconds, p95, peak_megabytes
from tests.benchmarks.text import sentence
from tests.support.buzz_imitation import Quota, imitated_buzz
from tests.support.many import channels_with, publish_all
from tests.support.programs import (
    SCRIPTED_RUNTIME,
    program,
    relay_process,
    run,
    unused_port,
    variables_for,
)
from tests.support.relay import agent_of, clients_of, dated, person

MESSAGES = 50_000
IDLE_SECONDS = 31
"""It takes in one poll."""
PATIENCE_SECONDS = 120
CHANNELS_PER_SENDER = 250
"""So that each stays within the relay's rate limit."""
BOT = """
import asyncio, sys
from buzz_core.bot import Bot
async def main():
    async with Bot.connect(sys.argv[1], sys.argv[2], name="Bot") as bot:
        async for mention in bot.mentions():
            print(mention.channel, flush=True)
asyncio.run(main())
"""


def count_in(path, statement):
    with (
        contextlib.suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database,
    ):
        return database.execute(statement).fetchone()[0]
    return 0


def cached(home, statement):
    return sum(count_in(path, statement) for path in home.glob("relays/*/cache.db"))


def home_at(home, address, channel):
    state = WindowState(home, address)
    state.remember_name("Ada")
    state.last_channel = channel
    state.save()


def dated_now(template):
    """A process's own stamps are a millisecond apart, and would run ahead of the clock."""
    return dated(template, *divmod(time.time_ns() // 10**6, 1000))


async def until_calm(*pids):
    """One that is still busy after half a minute shows in the figures that follow."""
    for _ in range(15):
        before = cpu_seconds(*pids)
        await asyncio.sleep(2)
        if cpu_seconds(*pids) - before <= 0.05:
            return


async def idle_shares(pids):
    await until_calm(*pids.values())
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    await asyncio.sleep(IDLE_SECONDS)
    return {x: 100 * (cpu_seconds(pid) - before[x]) / IDLE_SECONDS for x, pid in pids.items()}


async def key_times(terminal, is_done):
    """Type at a person's pace, in letters that no message holds."""
    chance, times = random.Random(2), []
    letters = itertools.cycle("αβγδεζηθικλμνξοπρστυφχψω")
    while len(times) < 40 or not is_done():
        letter = next(letters)
        since, pressed = len(terminal.output), time.perf_counter()
        terminal.write(letter)
        times.append(1000 * (await terminal.receives(letter, since) - pressed))
        await asyncio.sleep(chance.uniform(0.05, 0.12))
        if letter == "ω":
            terminal.write("\x15")
            await asyncio.sleep(0.1)
    return times


class Programs:
    """The five that listen, each with a key and a home of its own."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.pids, self.heard = folder, stack, {}, {}
        self.owner, self.watching = person(), person()
        self.agent = agent_of(self.owner)
        self.keys = [self.agent.key, self.watching.key, ensure_keys(folder / "bot.key").public]
        self.keys += (own_keys(folder / name).public for name in ("window", "watcher"))

    async def start(self, address, first_channel):
        folder, mentions = self.folder, "SELECT count(*) FROM events WHERE mentions_me"
        for name in ("window", "watcher"):
            home_at(folder / name, address, first_channel)
        opening = app(folder / "window", "--relay", address.websocket)
        self.terminal = await self.stack.enter_async_context(opening)
        self.pids["Window"] = self.terminal.process.pid
        self.heard["Window"] = lambda: cached(folder / "window", mentions)

        self.stack.callback(control.stop, folder / "watcher")
        await run("buzz", "--as-me", "inbox", "--count", BUZZ_HOME=str(folder / "watcher"))
        self.pids["Watcher"] = control.process_in(folder / "watcher").running().pid
        self.heard["Watcher"] = lambda: cached(folder / "watcher", mentions)

        (folder / "work").mkdir()
        flags = (
            *(f"--workdir={folder / 'work'}", "--respond-to=anyone"),
            *(f"--agent-command={SCRIPTED_RUNTIME[0]}", f"--agent-args={SCRIPTED_RUNTIME[1]}"),
        )
        variables = variables_for(self.agent, address)
        await self._start("Harness", program("buzz-acp"), *flags, **variables)
        ledger = agent_folder(self.agent.key, folder / "Harness") / "ledger.db"
        self.heard["Harness"] = lambda: count_in(ledger, "SELECT count(*) FROM events")

        await self._start("Bot", sys.executable, "-c", BOT, address.websocket, folder / "bot.key")
        variables = variables_for(self.watching, address)
        await self._start("Watch", program("buzz"), "messages", "watch", **variables)

    async def _start(self, name, *command, **variables):
        output = self.folder / f"{name}.out"
        env = os.environ | variables | {"BUZZ_HOME": str(self.folder / name)}
        with output.open("w") as out, (self.folder / f"{name}.err").open("w") as err:
            process = await asyncio.create_subprocess_exec(
                *command, env=env, stdout=out, stderr=err
            )

        async def end():
            assert process.returncode is None, (self.folder / f"{name}.err").read_text()
            process.terminate()
            await process.wait()

        self.pids[name] = process.pid
        self.heard[name] = lambda: len(set(output.read_text().splitlines()))
        self.stack.push_async_callback(end)


async def in_channels(folder, relay, address, count, settle_seconds=0):
    """`relay` is written to, and the programs connect to `address`."""
    async with AsyncExitStack() as stack:
        programs, rooms, senders, rows = Programs(folder, stack), [], [], {}
        for first in range(0, count, CHANNELS_PER_SENDER):
            senders.append(await relay.peer())
            some = min(CHANNELS_PER_SENDER, count - first)
            rooms.append(await channels_with(senders[-1], programs.keys, some, first))
        await programs.start(address, rooms[0][0])
        pids = programs.pids
        await asyncio.sleep(settle_seconds)
        await until_calm(*pids.values())
        rows["CPU to start with no cache, s"] = {x: cpu_seconds(pid) for x, pid in pids.items()}
        rows["Idle, % of a core"] = await idle_shares(pids)
        began, took, cpu = time.monotonic(), {}, {x: cpu_seconds(pids[x]) for x in pids}
        for sender, ids in zip(senders, rooms, strict=True):
            asking = (dated_now(messages.post(x, "hang", mentions=programs.keys)) for x in ids)
            await publish_all([sender], asking)
        while len(took) < len(pids) and time.monotonic() < began + PATIENCE_SECONDS:
            await asyncio.sleep(0.25)
            done = (x for x in pids if x not in took and programs.heard[x]() >= count)
            took |= dict.fromkeys(done, time.monotonic() - began)
        rows["Mentions missed"] = {name: count - programs.heard[name]() for name in pids}
        rows["Until the last had arrived, s"] = took
        rows["CPU for the mentions, s"] = {x: cpu_seconds(pids[x]) - cpu[x] for x in pids}
        times = await key_times(programs.terminal, lambda: True)
        rows["Key to paint then, 95th percentile, ms"] = {"Window": p95(times)}
        psutil.Process(pids["Harness"]).suspend()  # Its reactions would keep the others busy.
        stack.callback(psutil.Process(pids["Harness"]).resume)
        others = {name: pid for name, pid in pids.items() if name != "Harness"}
        rows["Idle with all of them unread, % of a core"] = await idle_shares(others)
        rows["Peak memory, MB"] = {name: peak_megabytes(pid) for name, pid in pids.items()}
        return rows


async def joined(folder, count):
    async with relay_process(folder / "relay") as (_, address), clients_of(address) as relay:
        return await in_channels(folder, relay, address, count)


async def buzz(folder, count):
    """Block's quotas are for each key, and the imitation's for all five together."""
    async with imitated_buzz(folder / "relay") as imitation:
        imitation.frames, imitation.events = Quota(5 * 50, 5), Quota(5 * 60, 60)
        imitation.requests = Quota(5 * 300, 60)
        subscribing_seconds = min(count, imitation.subscriptions) / 8
        return await in_channels(
            folder, imitation.relay, imitation.address, count, subscribing_seconds
        )


class Link:
    """A port in front of the relay that counts the bytes that come from it."""

    def __init__(self, port):
        self.port, self.received = port, 0

    async def serve(self, reader, writer):
        with contextlib.suppress(OSError):
            from_relay, to_relay = await asyncio.open_connection("127.0.0.1", self.port)
            await asyncio.gather(self._copy(reader, to_relay, 0), self._copy(from_relay, writer, 1))

    async def _copy(self, reader, writer, weight):
        with closing(writer):
            while data := await reader.read(2**18):
                self.received += weight * len(data)
                writer.write(data)
                await writer.drain()


async def catching_up(folder, count):
    """The messages are sent as fast as the relay takes them, so that they share their seconds."""
    home, chance, row = folder / "home", random.Random(1), {}
    front = RelayAddress("127.0.0.1", unused_port())
    flags = ("--no-rate-limit", f"--public-url={front.websocket}")
    async with (
        relay_process(folder / "relay", *flags) as (_, address),
        clients_of(address) as relay,
    ):
        link, senders = Link(address.port), [await relay.peer() for _ in range(4)]
        server = await asyncio.start_server(link.serve, front.host, front.port)
        keys = [own_keys(home).public, *(each.key for each in senders[1:])]
        rooms = await channels_with(senders[0], keys, count)
        await senders[0].publish(messages.post(rooms[0], "before-the-gap"))
        home_at(home, front, rooms[0])
        async with app(home, "--relay", front.websocket) as terminal:
            await terminal.shows("before-the-gap")
            await until_calm(terminal.process.pid)
        held = "SELECT count(*) FROM events"
        before, places = cached(home, held), itertools.cycle(rooms)
        for _ in range(MESSAGES // 400):
            posts = (dated_now(messages.post(next(places), sentence(chance))) for _ in range(400))
            sent = (await publish_all(senders, posts))[::10]
            await publish_all(senders, (dated_now(reactions.react(x.id, "👍")) for x in sent))
        await senders[0].publish(dated_now(messages.post(rooms[0], "after-the-gap")))
        link.received = 0
        async with app(home, "--relay", front.websocket) as terminal:
            await terminal.shows("Message #")
            began, pid = time.monotonic(), terminal.process.pid

            async def catch_up():
                while await asyncio.to_thread(cached, home, held) <= before + MESSAGES * 11 // 10:
                    await asyncio.sleep(0.5)
                row["Until all is cached, s"] = time.monotonic() - began
                await asyncio.sleep(1)  # It is then shown.

            catching = asyncio.create_task(asyncio.wait_for(catch_up(), PATIENCE_SECONDS))
            times = await key_times(terminal, catching.done)
            await catching
            terminal.write("\x1b")  # From the first unread message to the newest.
            await terminal.shows("after-the-gap")
            row["Key to paint, 95th percentile, ms"] = p95(times)
            row["Key to paint, slowest, ms"] = max(times)
            await until_calm(pid)
            row["Peak memory, MB"], row["CPU, s"] = peak_megabytes(pid), cpu_seconds(pid)
            row["Fetched, MB"] = link.received / 1e6
        link.received = 0
        async with app(home, "--relay", front.websocket) as terminal:
            await terminal.shows("after-the-gap")
            await until_calm(terminal.process.pid)
            row["Fetched at the next start, MB"] = link.received / 1e6
        server.close()
    return row


def measure(scenario, count):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return asyncio.run(scenario(Path(folder), count))


def print_table(title, headings, rows):
    print(f"\n| {title} |", " | ".join(headings), "|\n" + "|---" * (len(headings) + 1) + "|")
    for name, row in rows.items():
        cells = (
            f"{row[x]:,.{0 if row[x] >= 20 or isinstance(row[x], int) else 2}f}" if x in row else ""
            for x in headings
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main(arguments):
    count = next((int(each) for each in arguments if each.isdigit()), None)
    for part in [each for each in arguments if not each.isdigit()] or ["joined", "catch-up"]:
        if part == "catch-up":
            counts = [count] if count else [1, 200]
            columns = {f"In {x:,} channel{'s' * (x > 1)}": measure(catching_up, x) for x in counts}
            names = next(iter(columns.values()))
            rows = {name: {x: row[name] for x, row in columns.items()} for name in names}
            print_table(f"Catching up {MESSAGES:,} messages", columns, rows)
        else:
            rows = measure({"joined": joined, "buzz": buzz}[part], count or 2000)
            title = f"{count or 2000:,} channels" + ", on Block's limits" * (part == "buzz")
            print_table(title, ["Harness", "Window", "Watcher", "Bot", "Watch"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
