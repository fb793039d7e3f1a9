"""Mentions over several channels, while the relay, the harness and the runtimes are killed."""

import asyncio
import random
import re
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import psutil

from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message, RequestStatus
from tests.support.agent import Scout
from tests.support.programs import relay_process, unused_port
from tests.support.relay import clients_of
from tests.support.waiting import until


@dataclass
class Result:
    kills: Counter
    answers: Counter
    """How many mentions got no answer, one, two and so on."""
    explained: int
    """Of those with none, how many got a notice of failure."""


class Restartable:
    def __init__(self, start):
        self._start, self._stack = start, AsyncExitStack()

    async def __aenter__(self):
        self.running = await self._stack.enter_async_context(self._start())
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def kill(self, process):
        process.kill()
        await self._stack.aclose()
        await self.__aenter__()


@dataclass
class Killer:
    relay: Restartable
    harness: Restartable
    chance: random.Random
    seconds_apart: float

    async def kill_during(self, work, start_a_runtime):
        """Return how often each was killed, which is at least once."""
        asking, chance, kills = asyncio.create_task(work), self.chance, Counter()
        victims = ["runtime", "harness", "relay"]
        while not asking.done() or len(kills) < len(victims):
            await asyncio.sleep(chance.uniform(0, 2 * self.seconds_apart))
            victim = victims[kills.total() % 3] if kills.total() < 3 else chance.choice(victims)
            if victim == "relay":
                await self.relay.kill(self.relay.running[0])
            elif victim == "harness":
                await self.harness.kill(self.harness.running)
            elif not _kill_a_runtime(self.harness.running, chance):
                if asking.done():  # None is running, and nothing else would start one.
                    await start_a_runtime()
                continue
            kills[victim] += 1
        await asking
        return kills


async def soak(folder, mentions, channels, seconds_apart, seconds_between_kills, seed=1):
    chance, port, asked = random.Random(seed), unused_port(), []
    async with (
        Restartable(lambda: relay_process(folder / "relay", f"--port={port}")) as relay,
        clients_of(relay.running[1]) as clients,
    ):
        first = await Scout.enrol(clients, folder / "work")
        scouts = [first, *[await first.in_new_channel(f"c{n}") for n in range(1, channels)]]
        flags = ("--agents=3", "--agent-arg=--loads", "--agent-arg=--hardy", "--relay-observer")

        async def ask():
            for number in range(mentions):
                text = chance.choice(["say {}", "plain {}"]).format(f"n{number}")
                asked.append(await chance.choice(scouts).ask(text))
                await asyncio.sleep(chance.uniform(0, 2 * seconds_apart))

        async def start_a_runtime():
            asked.append(await first.ask(f"plain n{len(asked)}"))

        async with Restartable(lambda: first.running(*flags)) as harness:
            killer = Killer(relay, harness, chance, seconds_between_kills)
            kills = await killer.kill_during(ask(), start_a_runtime)
            await first.owner.state.online()  # The last kill may have been the relay's.
            await drain(scouts, asked)
        return await _count(first, scouts, asked, kills)


async def drain(scouts, asked):
    """Wait for as long as it is getting on. What it then has not answered is counted as such."""

    def heard():
        return sum(bool(scout.said(each)) for scout in scouts for each in _in(scout, asked))

    with suppress(AssertionError):
        while (count := heard()) < len(asked):
            await until(lambda count=count: heard() > count)
        for scout in scouts:
            await scout.wait_until_idle()


def _in(scout, asked):
    return [question for question in asked if question.channel == scout.channel.id]


def _kill_a_runtime(harness, chance):
    with suppress(psutil.Error, IndexError):
        chance.choice(psutil.Process(harness.pid).children()).kill()
        return True
    return False


async def _count(first, scouts, asked, kills):
    """By what the relay holds, and by the number in each answer as well as by its thread."""
    answers, failed = Counter(), set()
    for scout in scouts:
        wanted = messages.written_by(scout.key, scout.channel.id, 0)
        for message in map(Message.parse, await first.owner.client.http.query_all(wanted)):
            if message.status is RequestStatus.FAILED:
                failed.add(message.root)
            elif not message.is_notice:
                answers[message.root, re.search(r"n\d+", message.text)[0]] += 1
    counts = {each.id: answers.pop((each.id, each.text.split()[-1]), 0) for each in asked}
    assert not answers, f"answers in the wrong thread: {answers}"
    return Result(kills, Counter(counts.values()), sum(not counts[root] for root in failed))
