"""Print its tables in docs/benchmarks.md. Parts: `start`, `landing`, `checkouts`."""

import asyncio
import contextlib
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from buzz_core.protocol.tasks.landings import LandingChoice
from tests.benchmarks import checkouts
from tests.support.agent import acp_messages
from tests.support.landing import review_of
from tests.support.programs import relay_process
from tests.support.project import ProjectAgent
from tests.support.relay import clients_of
from tests.support.sandboxed import git
from tests.support.waiting import until

TRIES = 5


async def prompted_ms(dev, root=None):
    count, sent_at = len(acp_messages(dev.logs, "session/prompt")), time.time()
    question = await dev.ask("run echo x >>new.txt", root and root.id)
    arrived = await until(lambda: acp_messages(dev.logs, "session/prompt")[count:])
    await dev.answer_to(question)
    os.sync()  # Or the next copy would wait for this one's writes.
    await asyncio.sleep(2)  # Its runtime has ended by then.
    return question, 1000 * (arrived[0]["at"] - sent_at)


@contextlib.asynccontextmanager
async def agent_in_a_project(folder, files):
    (here := folder / str(files)).mkdir()
    async with relay_process(here / "relay") as (_, address), clients_of(address) as relay:
        dev = await ProjectAgent.in_a_project(relay, here)
        dev.folder = checkouts.project(here / "large", files).root
        (dev.folder / "acp.jsonl").symlink_to(dev.logs / "acp.jsonl")
        async with dev.running():
            yield dev


async def start(folder):
    rows = []
    for files in checkouts.SIZES:
        async with agent_in_a_project(folder, files) as dev:
            first = [await prompted_ms(dev) for _ in range(TRIES)]
            later = [await prompted_ms(dev, root) for root, _ in first]
        for name, times in (("a new task", first), ("an idle task", later)):
            median = statistics.median(ms for _, ms in times)
            rows.append((f"Mention to prompt, {name}, {files:,} files", f"{median:,.0f} ms"))
    return rows


async def landed_ms(dev, number, has_moved):
    """The task edits ten files. On a moved branch, a later commit has edited one of them too."""
    names = [checkouts.name_of(number * 400 + each * 37) for each in range(10)]
    root, _ = await dev.works("\n".join(f"echo more >>{name}" for name in names))
    await dev.task_when(root)
    if has_moved:
        (path := dev.folder / names[0]).write_text(f"first\n{path.read_text()}")
        git(dev.folder, "commit", "-m", "Later", names[0])
    os.sync()
    await asyncio.sleep(2)  # Its runtime has ended by then.
    began = time.perf_counter()
    await review_of(dev, root).land(LandingChoice())
    return 1000 * (time.perf_counter() - began)


async def landing(folder):
    rows = []
    for files in checkouts.SIZES:
        async with agent_in_a_project(folder, files) as dev:
            for has_moved, name in enumerate(("an unmoved", "a moved")):
                times = [await landed_ms(dev, 2 * x + has_moved, has_moved) for x in range(TRIES)]
                result = f"{statistics.median(times):,.0f} ms, at most {max(times):,.0f}"
                rows.append((f"Landing on {name} branch, {files:,} files", result))
    return rows


if __name__ == "__main__":
    for part in sys.argv[1:] or ["start", "landing", "checkouts"]:
        if part == "checkouts":
            checkouts.print_table()
            continue
        with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(io.StringIO()):
            os.environ["BUZZ_HOME"] = f"{temporary}/home"
            parts = {"start": start, "landing": landing}
            rows = asyncio.run(parts[part](Path(temporary)))
        print("| | Result |\n|---|---|")
        print("\n".join(f"| {name} | {value} |" for name, value in rows), flush=True)
