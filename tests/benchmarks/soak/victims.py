"""Find a live process for a fault to hit."""

import asyncio
from contextlib import suppress
from pathlib import Path

import psutil

from tests.benchmarks.soak import processes
from tests.support.programs import SCRIPTED_RUNTIME

_WAIT_SECONDS = {"git": 2, "landing": 10}
"""These last only a moment, so a fault waits for one."""
_LOOK_SECONDS = 0.005


class Victims:
    def __init__(self, scene):
        self._scene, self._awaited = scene, set()

    async def find(self, victim, chance):
        """Return a program, and the process of it that is to be hit, if there is one."""
        scene = self._scene
        others = {"relay": scene.relay, "client": scene.client}
        others |= dict.fromkeys(_WAIT_SECONDS, scene.harnesses["Dev"])
        program = others.get(victim) or chance.choice([*scene.harnesses.values()])
        if victim in _WAIT_SECONDS:
            found = await self._wait_for(victim, program)
        elif victim == "runtime":
            found = [x for x in processes.under(program.process) if _is_runtime(x)]
        else:
            found = [program.process]
        return program, chance.choice(found) if found and program.is_ready.is_set() else None

    async def _wait_for(self, victim, harness):
        if victim in self._awaited:
            return []
        self._awaited.add(victim)
        look, older, found = self._gits if victim == "git" else self._landers, psutil.pids(), []
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS[victim]):
                while not (found := look(harness.process, older)):
                    await asyncio.sleep(_LOOK_SECONDS)
        self._awaited.remove(victim)
        return found

    def _gits(self, harness, older):
        for pid in set(psutil.pids()).difference(older):
            with suppress(psutil.Error):
                if _is_git(process := psutil.Process(pid)) and harness in process.parents():
                    return [process]
        return []

    def _landers(self, harness, older):
        """The harness, and the script and git with which it is changing the owner's files."""
        if not (self._scene.project / ".git/buzz-landing").exists():
            return []
        scripts = [x for x in processes.under(harness) if _is_landing_script(x)]
        return [harness, *scripts, *(each for x in scripts for each in processes.under(x))]


def _is_git(process):
    return any(Path(word).name == "git" for word in processes.command_of(process)[:1])


def _is_runtime(process):
    return processes.command_of(process)[1:2] == [SCRIPTED_RUNTIME[1]]


def _is_landing_script(process):
    return any(word.endswith("/buzz-landing") for word in processes.command_of(process))
