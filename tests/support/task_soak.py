"""Tasks that change files, while the relay, the harness, its runtimes and its git are killed."""

import asyncio
import random
import re
from collections import Counter
from dataclasses import dataclass

from buzz_core.protocol.tasks.records import TaskState
from tests.support.programs import relay_process, unused_port
from tests.support.project import ProjectAgent, state_of
from tests.support.relay import clients_of
from tests.support.soak import Killer, Restartable, drain
from tests.support.waiting import until

# A change is noted outside the checkout only once it has been made. Each try makes its own.
_TURN = (
    "run for step in 1 2 3; do change=task{task}-$(od -An -N6 -tx1 /dev/urandom | tr -d ' '); "
    "echo $change >>{file}; echo $change >>{logs}/made; sleep 0.1; done; {git}"
)
_GIT = ("true", "git add -A; git commit -qm Step")


@dataclass
class Result:
    kills: Counter
    turns: int
    made: int
    lost: set[str]
    misplaced: set[str]
    is_folder_untouched: bool


async def soak(folder, tasks, turns, seconds_apart, seconds_between_kills, seed=1):
    chance, port, asked, roots = random.Random(seed), unused_port(), [], {}
    async with (
        Restartable(lambda: relay_process(folder / "relay", f"--port={port}")) as relay,
        clients_of(relay.running[1]) as clients,
    ):
        dev = await ProjectAgent.in_a_project(clients, folder)
        before = state_of(dev.folder)

        async def ask_once():
            task, file = chance.randrange(tasks), chance.choice(["cart.py", "new.txt"])
            text = _TURN.format(task=task, file=file, logs=dev.logs, git=chance.choice(_GIT))
            asked.append(await dev.ask(text, roots.get(task)))
            roots.setdefault(task, asked[-1].id)

        async def ask():
            for _ in range(turns):
                await ask_once()
                await asyncio.sleep(chance.uniform(0, 2 * seconds_apart))

        async with Restartable(lambda: dev.running("--multiple-event-handling=queue")) as harness:
            killer = Killer(relay, harness, chance, seconds_between_kills)
            kills = await killer.kill_during(ask(), ask_once)
            await dev.owner.state.online()
            await drain([dev], asked)
            diffs = await _diffs(dev, roots)
    made = set((dev.logs / "made").read_text().split())
    found = {(task, x) for task in diffs for x in re.findall(r"^\+(task\S+)", diffs[task], re.M)}
    placed = {change for task, change in found if change.startswith(f"task{task}-")}
    misplaced = {change for task, change in found if not change.startswith(f"task{task}-")}
    is_untouched = state_of(dev.folder) == before
    return Result(kills, len(asked), len(made), made - placed, misplaced, is_untouched)


async def _diffs(dev, roots):
    """As the owner reads them from the relay, once no task is at work."""
    tasks, at_work = dev.owner.state.tasks, (TaskState.WORKING, TaskState.QUEUED)
    await until(lambda: not any(task.state in at_work for task in tasks.all()))
    numbers = {root: number for number, root in roots.items()}
    api = dev.owner.tasks.api
    return {numbers[task.id]: (await api.diff(task.latest)).decode() for task in tasks.all()}
