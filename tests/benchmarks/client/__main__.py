"""Print its table in docs/benchmarks.md: the real command, timed through its terminal."""

import asyncio
import compileall
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import buzz_agents
import buzz_core
import buzz_tui
from buzz_agents.hosting.own_relay import OwnRelay, stop_own_relay
from buzz_core.client.identity import Identity
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import roster
from tests.benchmarks.client import review, tasks
from tests.benchmarks.client.history import CLOSING, WITH_UNREAD, History, final_text
from tests.benchmarks.client.measuring import SIZE, answer_ms, app, keystrokes, p95
from tests.benchmarks.text import sentence
from tests.support.relay import clients_of
from tests.support.terminal import on_terminal

IDLE_SECONDS = 60
BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("bare-app")
Bare().run()
"""


def cpu_seconds(terminal):
    fields = Path(f"/proc/{terminal.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(terminal):
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def until_calm(terminal):
    before = None
    while before is None or cpu_seconds(terminal) - before > 0.01:
        before = cpu_seconds(terminal)
        await asyncio.sleep(2)


async def start_ms(opening, text):
    async with opening as terminal:
        return 1000 * (await terminal.shows(text) - terminal.started_at)


async def flood(peers, room, per_second, count=None):
    chance, start = random.Random(3), time.perf_counter()
    for number, peer in itertools.islice(enumerate(itertools.cycle(peers)), count):
        await asyncio.sleep(start + number / per_second - time.perf_counter())
        await peer.publish(messages.post(room, sentence(chance)))


async def measure(history):
    home, row = history.home, {}
    address = OwnRelay(history.me.public, home).start()
    async with clients_of(address) as relay:
        owner = await relay.peer(Identity(history.me))
        for member in history.others:
            await owner.publish(roster.add(member.public))
    async with app(home) as terminal:  # The first run fetches the channels and the profiles.
        await terminal.shows(final_text(0), patience=600)
        await until_calm(terminal)
    bare, ours = [], []
    for _ in range(9):
        stop_own_relay(home)
        bare.append(
            await start_ms(on_terminal(sys.executable, "-c", BARE_APP, size=SIZE), "bare-app")
        )
        ours.append(await start_ms(app(home), final_text(0)))
    row["Bare Textual app's start, ms"] = statistics.median(bare)
    row["First messages on screen, ms"] = statistics.median(ours)
    async with app(home) as terminal, clients_of(address) as relay:
        await terminal.shows(final_text(0))
        await until_calm(terminal)
        written, cpu = len(terminal.output), cpu_seconds(terminal)
        await asyncio.sleep(IDLE_SECONDS)
        row["Idle, % of a core"] = 100 * (cpu_seconds(terminal) - cpu) / IDLE_SECONDS
        row["Idle, bytes written"] = len(terminal.output) - written
        times, row["Bytes per keystroke"] = await keystrokes(terminal)
        row["Key to paint, 95th percentile, ms"] = p95(times)
        times = []
        for _ in range(WITH_UNREAD):
            times.append(await answer_ms(terminal, "\x0c", CLOSING))
            await asyncio.sleep(0.3)
        row["Channel switch, median, ms"] = statistics.median(times)
        row["Channel switch, 95th percentile, ms"] = p95(times)
        peers = [await relay.peer(Identity(keys)) for keys in history.others]
        await answer_ms(terminal, "\x0b", "Type to filter")
        await answer_ms(terminal, "room-000\r", final_text(0))
        await until_calm(terminal)
        written, room = len(terminal.output), history.rooms[0]
        await flood(peers, room, per_second=2, count=20)
        await asyncio.sleep(0.5)
        row["Bytes per arriving message"] = (len(terminal.output) - written) / 20
        flooding = asyncio.create_task(flood(peers, room, per_second=100))
        times, _ = await keystrokes(terminal)
        assert not flooding.done(), flooding.exception()
        flooding.cancel()
        row["Key to paint at 100 messages a second, 95th percentile, ms"] = p95(times)
        row["Peak memory, MB"] = peak_megabytes(terminal)
    return row


def run(scenario, home):
    try:
        return asyncio.run(scenario)
    finally:
        stop_own_relay(home)


def print_table(headings, columns):
    print("| |", " | ".join(headings), "|")
    print("|---" * (len(columns) + 1) + "|")
    for name in columns[0]:
        cells = (f"{x[name]:,.0f}" if x[name] >= 100 else f"{x[name]:.1f}" for x in columns)
        print(f"| {name} |", " | ".join(cells), "|")


def main(parts):
    """Each part is a number of cached messages, `tasks` or `review`."""
    sizes, columns = [int(part) for part in parts if part.isdigit()], []
    for package in (buzz_agents, buzz_core, buzz_tui):  # As an installer does.
        compileall.compile_dir(package.__path__[0], quiet=1)
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            history = History(Path(folder), size)
            history.write()
            columns.append(run(measure(history), history.home))
    if sizes:
        print_table([f"{size:,} messages" for size in sizes], columns)
    others = {"tasks": (tasks, f"{tasks.TASKS} tasks that stream"), "review": (review, "Review")}
    for module, heading in (others[part] for part in parts if part in others):
        with tempfile.TemporaryDirectory() as folder:
            row = run(module.measure(Path(folder)), Path(folder))
        print()
        print_table([heading], [row])


if __name__ == "__main__":
    main(sys.argv[1:] or ["100000", "1000000", "tasks", "review"])
