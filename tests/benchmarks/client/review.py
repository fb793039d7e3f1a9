"""From the key that opens a task's diff to its first lines on the terminal."""

import asyncio
import random
import statistics

from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_core.client.identity import Identity
from buzz_core.protocol.tasks.records import TaskState
from tests.benchmarks.client.measuring import answer_ms, app
from tests.benchmarks.text import sentence
from tests.support.relay import clients_of
from tests.support.tasks import TaskAgent, diff_of

SHAPES = {"5,000 lines in one file": (1, 5000), "5,000 lines in 50 files": (50, 100)}
SHAPES["50,000 lines in one file"] = (1, 50_000)
RUNS = 5


def edits(chance, path, count):
    """Every line is changed, in one word."""
    old = [f'value_{n} = first_word("{sentence(chance)[:30]}")' for n in range(count // 2)]
    return diff_of(path, "\n".join(old), "\n".join(old).replace("first_word", "other_word"))


async def measure(home):
    keys, chance, row = own_keys(home), random.Random(5), {}
    async with clients_of(OwnRelay(keys.public, home).start()) as relay:
        me = await relay.workspace("Ada", Identity(keys))
        room = await me.client.create_or_join("general")
        await me.load(room)
        agent = await TaskAgent.join(relay, me, room)
        for name, (files, lines) in SHAPES.items():
            diff = "".join(edits(chance, f"part{n}.py", lines) for n in range(files))
            await agent.begin(await me.send(room, "@Dev rename"), name, TaskState.READY, diff)
            times = []
            for _ in range(RUNS):  # Each is a new process, which has loaded no screen or lexer.
                async with app(home) as terminal:
                    await terminal.shows("TASKS")
                    await answer_ms(terminal, "\x1b[15~", "d review")
                    await asyncio.sleep(1)
                    times.append(await answer_ms(terminal, "d", "value_0"))
            row[f"A diff of {name}, ms"] = statistics.median(times)
    return row
