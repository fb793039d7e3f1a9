"""Choose faults, inject them, and count those that hit something while work was in flight."""

import asyncio
from collections import Counter
from contextlib import contextmanager, suppress
from random import Random

import psutil

from tests.benchmarks.soak import link, processes
from tests.benchmarks.soak.victims import Victims

KILL, FREEZE, DROP, FULL, CLOCK = "kill", "freeze", "dropped socket", "full disk", "clock step"
SHARES = {
    KILL: {"relay": 5, "harness": 7, "client": 6, "runtime": 20, "git": 10, "landing": 10},
    FREEZE: {"relay": 70, "harness": 140, "client": 70, "runtime": 100, "git": 20, "landing": 3},
    DROP: {"harness": 90, "client": 40},
    FULL: {"relay": 25, "harness": 10, "client": 25, "runtime": 10, "git": 10, "landing": 5},
    CLOCK: {"relay": 70, "harness": 150, "client": 80},
}
"""What makes a program start again is dear, and so is rarer."""
LONG_FREEZE_SECONDS = (20, 50)
"""Past the lease of 15 seconds, and past the 45 after which the relay drops a silent socket."""
_LONG_FREEZE_EVERY = 200
_CLOCK_STEPS = (2, 2, 10, 10, 45, 100, 440)
"""Two clocks stay within the 15 minutes that a relay allows."""
_NO_LIMIT = psutil.RLIM_INFINITY


class Faults:
    def __init__(self, scene, work, seed):
        self._work, self._chance = work, Random(seed)
        self._victims, self._affected = Victims(scene), set()
        self._freezes = 0
        self.counts = Counter()
        """By kind and victim."""
        self.details = Counter()

    async def inject(self, total, per_second):
        """Each kind comes once before any is left to chance. All have ended when this returns."""
        pairs = [(kind, victim) for kind, shares in SHARES.items() for victim in shares]
        weights, self._total = [SHARES[kind][victim] for kind, victim in pairs], total
        async with asyncio.TaskGroup() as injecting:
            while self._is_wanted():
                missing = [x for x in pairs if x[0] not in {kind for kind, _ in self.counts}]
                (pair,) = self._chance.choices(*([missing] if missing else [pairs, weights]))
                if self._work.in_flight:
                    injecting.create_task(self._inject(*pair, Random(self._chance.random())))
                await asyncio.sleep(self._chance.expovariate(per_second))

    def _is_wanted(self):
        return self.counts.total() < self._total

    async def _inject(self, kind, victim, chance):
        program, process = await self._victims.find(victim, chance)
        if process is None or (kind, process) in self._affected or not self._is_wanted():
            return

        def count(detail=""):
            if self._work.in_flight:
                program.note(f"FAULT {kind}: {victim} {detail}")
                self.counts[kind, victim] += 1
                self.details[kind, detail] += 1

        act = {KILL: self._kill, FREEZE: self._freeze, DROP: self._drop, FULL: self._fill}
        with suppress(psutil.NoSuchProcess), self._affecting(kind, process):
            await (act | {CLOCK: self._step})[kind](program, process, chance, count)

    @contextmanager
    def _affecting(self, *what):
        self._affected.add(what)
        try:
            yield
        finally:
            self._affected.remove(what)

    async def _kill(self, program, process, chance, count):
        process.kill()
        if process is program.process:
            program.is_ready.clear()
        count()

    async def _freeze(self, program, process, chance, count):
        process.suspend()
        self._freezes += 1
        turn, rest = divmod(self._freezes, _LONG_FREEZE_EVERY)
        seconds = chance.uniform(0.01, 0.3) if rest else LONG_FREEZE_SECONDS[turn % 3 == 0]
        count("under a second" if rest else f"{seconds} seconds")
        try:
            await asyncio.sleep(seconds)
        finally:
            process.resume()

    async def _drop(self, program, process, chance, count):
        moment = chance.choice([link.OPEN, link.REQUEST, link.REPLY, link.REPLY])
        if await program.link.cut(moment, chance):
            count(moment)

    async def _fill(self, program, process, chance, count):
        """No write to a file succeeds, in the process and in all that it starts meanwhile."""
        process.rlimit(psutil.RLIMIT_FSIZE, (0, _NO_LIMIT))
        count()
        try:
            await asyncio.sleep(chance.uniform(0.05, 0.6))
        finally:
            for _ in range(2):  # One may have forked meanwhile.
                for each in (process, *processes.under(process)):
                    with suppress(psutil.Error):
                        each.rlimit(psutil.RLIMIT_FSIZE, (_NO_LIMIT, _NO_LIMIT))

    async def _step(self, program, process, chance, count):
        """The step that puts the clock right again is not counted."""
        seconds = chance.choice(_CLOCK_STEPS) * chance.choice([1, -1])
        program.clock.set_ahead(seconds)
        count("forward" if seconds > 0 else "back")
        program.note(f"The clock is {seconds} seconds ahead")
        await asyncio.sleep(chance.uniform(0.05, 0.6) if chance.random() < 0.98 else 5)
        program.clock.set_ahead(0)
        program.note("The clock is right")
