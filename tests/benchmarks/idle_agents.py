"""Print its table in docs/benchmarks.md: agents that are started as a window starts them.

Give a number, from 2, for other than 50 agents. It needs Linux, which says what memory is shared.
"""

import asyncio
import compileall
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from buzz_agents.hosting import local_agents
from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_agents.sandbox.support import probe
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr import Filter
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_tui.context import Options, open_context
from tests.benchmarks.figures import cpu_seconds
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

IDLE_SECONDS = 30
"""The time between two of an agent's polls, and between two of its signs of presence."""
ASKED = 5


def used_seconds(processes):
    return cpu_seconds(*(each.pid for each in processes), with_ended_children=True)


def make_project(folder):
    folder.mkdir()
    (folder / "README.md").write_text("A project.\n")
    for line in ("init -q", "add .", "-c user.name=Ada -c user.email=ada@example.org commit -qm A"):
        subprocess.run(["git", *line.split()], cwd=folder, check=True)
    return folder


class Team:
    def __init__(self, context, channel, agents):
        self.context, self.channel, self.agents = context, channel, agents
        self.relay = psutil.Process(ProcessLock(context.home / "workspace").running().pid)

    def harness_of(self, agent):
        return psutil.Process(self.context.agents.folder_of(agent.key).process.running().pid)

    def processes(self):
        """All that this one has started, but the relay."""
        return [each for each in psutil.Process().children(recursive=True) if each != self.relay]

    def count_online(self):
        return sum(self.context.workspace.state.people.is_present(x.key) for x in self.agents)

    async def start(self, name, *, asks=False):
        """Until each has connected and is ready, and this client sees it online."""
        host, count = self.context.agents, len(self.agents)
        relay, own, began = used_seconds([self.relay]), time.process_time(), time.perf_counter()
        await asyncio.gather(*map(host.start, host.to_resume()))
        await until(lambda: self.count_online() == count)
        seconds, own = time.perf_counter() - began, time.process_time() - own
        show(f"{count} online, {name}", f"{seconds:.1f} s")
        if asks:
            answered = await self.ask(self.agents[-1])
            show("A mention at that moment, to its answer", f"{answered:.1f} s")
            return
        await asyncio.sleep(1)  # What they still fetch is part of the cost.
        agents, relay = used_seconds(self.processes()), used_seconds([self.relay]) - relay
        each = ", ".join(f"{1000 * x / count:.0f}" for x in (agents, relay, own))
        show("CPU for each, ms: its own, the relay's, the starter's", each)

    async def stop(self):
        await asyncio.to_thread(local_agents.stop_all_agents, self.context.home)
        await until(lambda: not (self.count_online() or self.processes()))

    async def idle(self):
        processes = self.processes()
        before = used_seconds(processes)
        await asyncio.sleep(IDLE_SECONDS)
        share = (used_seconds(processes) - before) / IDLE_SECONDS / len(self.agents)
        show("Idle CPU for each", f"{share:.2%} of a core")
        whole = self.proportional_sum() / len(self.agents)
        show("Memory for each, idle", self.megabytes(whole, self.agents))
        return whole

    async def ask(self, agent):
        """It makes a checkout, starts its runtime in a sandbox, and answers with `buzz`."""
        began, harness = time.perf_counter(), self.harness_of(agent)
        wanted = Filter(kinds=MESSAGE_KINDS, authors=[agent.key])
        await self.context.workspace.send(self.channel, f"@{agent.name} hello")
        (answer,) = await until(partial(self.context.workspace.client.http.query, wanted))
        assert answer.content.strip() == "You said: hello", answer.content
        seconds = time.perf_counter() - began
        await until(lambda: not harness.children())
        return seconds

    async def after_turns(self, idle):
        """A turn's cost is what it adds to the sum over all, so the same as if each had had one."""
        before, asked = self.proportional_sum(), self.agents[:-1][:ASKED]
        for agent in asked:
            await self.ask(agent)
        await asyncio.sleep(3)
        added = (self.proportional_sum() - before) / len(asked)
        show("After a turn, its runtime ended", self.megabytes(idle + added, asked))

    def proportional_sum(self):
        """A page that several processes share counts once."""
        return sum(each.memory_full_info().pss for each in self.processes())

    def megabytes(self, proportional, agents):
        resident = statistics.median(self.harness_of(x).memory_info().rss for x in agents)
        return f"{proportional / 1e6:.1f} MB; {resident / 1e6:.0f} resident"


def show(name, value):
    print(f"| {name} | {value} |", flush=True)


async def main(folder, count):
    assert not probe().problem, str(probe())
    project, home = make_project(folder / "project"), folder / "home"
    os.environ["BUZZ_HOME"] = str(home)
    try:
        async with open_context(Options(home=home, name="Ada")) as context:
            general, command = await context.first_channel(), (*SCRIPTED_RUNTIME, "--loads")
            agents = [
                await context.agents.create(f"Scout{number:03}", "Job", command, project, general)
                for number in range(count)
            ]
            team = Team(context, general, agents)
            print("| | Result |\n|---|---|")
            await team.start("for the first time", asks=True)
            await team.stop()
            await team.start("again")
            await team.after_turns(await team.idle())
            await team.stop()
    finally:
        local_agents.stop_all_agents(home)
        stop_own_relay(home)


if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parents[2], rx=re.compile(r"/(\.|tests)"), quiet=2)
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 50))
