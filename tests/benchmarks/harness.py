"""Print its table in docs/benchmarks.md. Name `speed` or `command` for a part."""

import asyncio
import compileall
import contextlib
import io
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.figures import p95
from tests.support.agent import Scout, acp_messages
from tests.support.programs import program, relay_process, run, variables_for
from tests.support.relay import clients_of
from tests.support.sandboxed import write
from tests.support.waiting import until

TRIES = 50
TIMER = """
import json, pathlib, shlex, subprocess, sys, time
here = pathlib.Path(__file__).parent
lines = [shlex.split(line) for line in (here / "lines").read_text().splitlines()]
times = [[] for _ in lines]
for _ in range(30):
    for line, took in zip(lines, times):
        started = time.perf_counter()
        subprocess.run(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
        took.append(1000 * (time.perf_counter() - started))
(here / "times").write_text(json.dumps(times))
(here / "times").rename(here / sys.argv[1])
"""


async def reaches_runtime_ms(scout, text, method, root=None):
    count, sent_at = len(acp_messages(scout.folder, method)), time.time()
    question = await scout.ask(text, root)
    await asyncio.sleep(0.15)  # Reading the runtime's log now would take a core from the harness.
    arrived = await until(lambda: acp_messages(scout.folder, method)[count:])
    return question, 1000 * (arrived[0]["at"] - sent_at)


async def speed(folder):
    async with relay_process(folder / "relay") as (_, address), clients_of(address) as relay:
        scout, times = await Scout.enrol(relay, folder / "work"), {}
        async with scout.running("--relay-observer", "--idle-pool-sleep=2") as process:
            root = await scout.ask("say warm")
            await scout.answer_to(root)
            for _ in range(TRIES):
                for name, text, method, where in (
                    ("Mention to prompt", "say top", "session/prompt", None),
                    ("Mention in a thread to prompt", "hang", "session/prompt", root.id),
                    ("`!cancel` to the runtime", "!cancel", "session/cancel", root.id),
                ):
                    question, ms = await reaches_runtime_ms(scout, text, method, where)
                    times.setdefault(name, []).append(ms)
                    if text != "hang":
                        await scout.answer_to(question)
            harness = psutil.Process(process.pid)
            await until(lambda: not harness.children())
            megabytes = harness.memory_info().rss / 2**20
    rows = [
        (
            name,
            f"{statistics.median(ms):.0f} ms; {p95(ms):.0f} at the 95th percentile",
        )
        for name, ms in times.items()
    ]
    return [*rows, ("Idle harness, with no runtime process", f"{megabytes:.0f} MB")]


async def command(folder):
    compileall.compile_dir(Path(__file__).parents[2], rx=re.compile(r"/(\.|tests)"), quiet=2)
    async with (
        relay_process(folder / "relay", "--no-rate-limit") as (_, address),
        clients_of(address) as relay,
    ):
        scout = await Scout.enrol(relay, folder / "work")
        root = (await scout.owner.send(scout.channel, "hello")).id
        commands = {
            "messages send": f"--channel=lab --reply-to={root} '--content=Done, @Ada'",
            "messages thread": f"--channel=lab --event={root} --limit=10",
            "messages get": "--channel=lab --limit=10",
            "reactions add": f"--event={root} --emoji=👍",
            "channels list": "",
            "mem set": "notes 'Builds are green'",
        }
        lines = [f"buzz {name} {flags}" for name, flags in commands.items()]
        write(scout.folder / "timer.py", TIMER)
        write(scout.folder / "lines", "\n".join(lines))
        variables = variables_for(scout.identity, address)
        variables["PATH"] = f"{Path(program('buzz')).parent}:{os.environ['PATH']}"
        timer = ["-I", str(scout.folder / "timer.py")]
        finished = await run("python", *timer, "plain.json", **variables)
        assert finished.code == 0, finished.err
        async with scout.running("--sandbox=on", "--permission-mode=bypass-permissions"):
            await scout.ask(f"run {sys.executable} {' '.join(timer)} boxed.json")
            async with asyncio.timeout(150):
                while not (scout.folder / "boxed.json").exists():
                    await asyncio.sleep(0.5)
    plain, boxed = (
        json.loads((scout.folder / f"{x}.json").read_text()) for x in ("plain", "boxed")
    )
    return [
        *(
            (
                f"`buzz {name}`{where}",
                f"{statistics.median(ms):.0f} ms; {p95(ms):.0f} at the 95th percentile",
            )
            for name, *both in zip(commands, plain, boxed, strict=True)
            for where, ms in zip(("", " in a sandbox"), both, strict=True)
        ),
        ("The first `buzz messages send` in a new sandbox", f"{boxed[0][0]:.0f} ms"),
    ]


if __name__ == "__main__":
    print("| | Result |\n|---|---|")
    for part in sys.argv[1:] or ["speed", "command"]:
        with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(io.StringIO()):
            os.environ["BUZZ_HOME"] = f"{temporary}/home"
            rows = asyncio.run({"speed": speed, "command": command}[part](Path(temporary)))
        print("\n".join(f"| {name} | {value} |" for name, value in rows), flush=True)
