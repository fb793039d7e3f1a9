"""Print its table in docs/benchmarks.md: the real command, timed through its terminal."""

import asyncio
import compileall
import statistics
import sys
import tempfile
from pathlib import Path

import buzz_agents
import buzz_core
import buzz_tui
from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_core.client.identity import Identity
from tests.benchmarks.client import link, review, start, tasks
from tests.benchmarks.client.history import CLOSING, WITH_UNREAD, History, final_text
from tests.benchmarks.client.measuring import answer_ms, app, flood, keystrokes, until_calm
from tests.benchmarks.figures import cpu_seconds, p95, peak_megabytes
from tests.support.relay import clients_of

IDLE_SECONDS = 60


async def measure(history):
    home, row = history.home, {}
    address = await history.serve()
    async with app(home) as terminal:  # The first run fetches the channels and the profiles.
        await terminal.shows(final_text(0), patience=600)
        await until_calm(terminal)
    async with app(home) as terminal, clients_of(address) as relay:
        await terminal.shows(final_text(0))
        await until_calm(terminal)
        written, cpu = len(terminal.output), cpu_seconds(terminal.process.pid)
        await asyncio.sleep(IDLE_SECONDS)
        row["Idle, % of a core"] = 100 * (cpu_seconds(terminal.process.pid) - cpu) / IDLE_SECONDS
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
        row["Peak memory, MB"] = peak_megabytes(terminal.process.pid)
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
        cells = (f"{x[name]:,.0f}" if x[name] >= 100 else f"{x[name]:.3g}" for x in columns)
        print(f"| {name} |", " | ".join(cells), "|")


def main(parts):
    """Each part is a number of cached messages, `start`, `link`, `tasks` or `review`."""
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
    others = {
        "start": (start, f"{start.MESSAGES:,} messages"),
        "link": (link, "160x45"),
        "tasks": (tasks, f"{tasks.TASKS} tasks that stream"),
        "review": (review, "Review"),
    }
    for module, heading in (others[part] for part in parts if part in others):
        with tempfile.TemporaryDirectory() as folder:
            row = run(module.measure(Path(folder)), Path(folder))
        print()
        print_table([heading], [row])


if __name__ == "__main__":
    main(sys.argv[1:] or ["100000", "1000000", "start", "link", "tasks", "review"])
