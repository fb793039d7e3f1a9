"""Print its table in docs/benchmarks.md. Name `speed`, `command` or `soak` for a part."""

import asyncio
import compileall
import contextlib
import io
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.agent import Scout, acp_messages
from tests.support.programs import relay_process, run, variables_for
from tests.support.relay import clients_of
from tests.support.soak import soak
from tests.support.waiting import until

TRIES = 50


def p95(values):
    return statistics.quantiles(values, n=20)[-1]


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
    async def milliseconds(*line):
        started = time.perf_counter()
        finished = await run(*line, **variables)
        assert finished.code == 0, finished.err
        return 1000 * (time.perf_counter() - started)

    compileall.compile_dir(Path(__file__).parents[2], rx=re.compile(r"/(\.|tests)"), quiet=2)
    async with (
        relay_process(folder / "relay", "--no-rate-limit") as (_, address),
        clients_of(address) as relay,
    ):
        scout = await Scout.enrol(relay, folder / "work")
        variables, root = variables_for(scout.identity, address), await scout.ask("hello")
        send = ("buzz", "messages", "send", f"--reply-to={root.id}", "--content=Done, @Ada")
        lines = [("python", "-c", "import aiohttp"), (*send, "--channel=lab")]
        times = [[await milliseconds(*line) for line in lines] for _ in range(TRIES)]
    bare, whole = map(statistics.median, zip(*times, strict=True))
    return [("`buzz messages send`", f"{whole:.0f} ms; {whole / bare:.2f}× `import aiohttp`")]


async def soaked(folder):
    result = await soak(folder, 1000, channels=10, seconds_apart=0.25, seconds_between_kills=3)
    kills = ", ".join(f"{name} {count}" for name, count in sorted(result.kills.items()))
    return [
        ("Soak: kills", kills),
        ("Soak: answered once", f"{result.answers[1]:,} of {result.answers.total():,}"),
        (
            "Soak: answered more than once",
            sum(n for times, n in result.answers.items() if times > 1),
        ),
        ("Soak: given a notice of failure instead", result.explained),
        ("Soak: given nothing", result.answers[0] - result.explained),
    ]


if __name__ == "__main__":
    print("| | Result |\n|---|---|")
    for part in sys.argv[1:] or ["speed", "command", "soak"]:
        with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(io.StringIO()):
            os.environ["BUZZ_HOME"] = f"{temporary}/home"
            rows = asyncio.run(
                {"speed": speed, "command": command, "soak": soaked}[part](Path(temporary))
            )
        print("\n".join(f"| {name} | {value} |" for name, value in rows), flush=True)
