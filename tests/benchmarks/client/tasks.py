"""Key to paint while eight tasks stream output, with the thread of a long one open."""

import asyncio
import itertools
import random

from msgspec.structs import replace

from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_core.client.identity import Identity
from buzz_core.protocol.tasks.activity import StepKind, StepStatus
from tests.benchmarks.client.measuring import answer_ms, app, keystrokes
from tests.benchmarks.figures import p95
from tests.benchmarks.text import sentence
from tests.support.relay import clients_of
from tests.support.tasks import TaskAgent, diff_of, step

TASKS, EARLIER_STEPS = 8, 2000
PAGES_PER_SECOND, PAGES_PER_STEP = 2, 6


def command(chance, number):
    output = "\n".join(sentence(chance) for _ in range(12))
    return step(StepKind.COMMAND, f"pytest -k case{number:04}", summary="14 passed", output=output)


async def stream(agent, request, record, seed):
    """Replace a page twice a second as a command's output grows, and the record with each step."""
    chance, steps = random.Random(seed), []
    await asyncio.sleep(chance.random())
    for number in itertools.count():
        steps.append(replace(command(chance, number), status=StepStatus.RUNNING, summary=""))
        await agent.update(record, doing=steps[-1].text)
        for _ in range(PAGES_PER_STEP):
            steps[-1] = replace(steps[-1], output=f"{steps[-1].output}\n{sentence(chance)}")
            await agent.did(request, *steps, turn=f"b{seed}")
            await asyncio.sleep(1 / PAGES_PER_SECOND)
        failed = number % 3 == 2
        steps[-1] = replace(steps[-1], status=StepStatus.FAILED if failed else StepStatus.DONE)


async def scrolling(terminal):
    """From the top, page down to steps that have not been drawn before."""
    await answer_ms(terminal, "\x1b[A", "all keys")
    await answer_ms(terminal, "g", "case0000")
    times = []
    for page in range(1, 51):
        times.append(await answer_ms(terminal, "\x1b[6~", f"case{35 * page + 10:04}"))
        await asyncio.sleep(0.1)
    return times


async def measure(home):
    keys, chance = own_keys(home), random.Random(4)
    async with clients_of(OwnRelay(keys.public, home).start()) as relay:
        me = await relay.workspace("Ada", Identity(keys))
        room = await me.client.create_or_join("general")
        await me.load(room)
        agent, work = await TaskAgent.join(relay, me, room), []
        for number in range(TASKS):
            request = await me.send(room, f"@Dev mend part {number}")
            diff = diff_of(f"part{number}.py", "old", "new")
            work.append((request, await agent.begin(request, f"Mend part {number}", diff=diff)))
        await agent.did(work[-1][0], *(command(chance, n) for n in range(EARLIER_STEPS)))
        async with app(home) as terminal:
            await terminal.shows("8 tasks")
            await terminal.shows(f"@Dev mend part {TASKS - 1}")
            opening = await answer_ms(terminal, "\x14", f"case{EARLIER_STEPS - 1}")
            streams = [asyncio.create_task(stream(agent, *x, n)) for n, x in enumerate(work)]
            typing, _ = await keystrokes(terminal, "Reply to Dev")
            paging = await scrolling(terminal)
            for each in streams:
                assert not each.done(), each.exception()
                each.cancel()
    return {
        f"Opening a thread of {EARLIER_STEPS:,} steps, ms": opening,
        "Key to paint, 95th percentile, ms": p95(typing),
        "Page down to paint, 95th percentile, ms": p95(paging),
    }
