"""A long-lived program that is started again whenever it ends, as by a supervisor."""

import asyncio
import os
import re
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress

import psutil

from tests.support.clock import Clock

_STOP_SECONDS = 40


class Program:
    def __init__(self, name, folder, link=None):
        self.name, self.link = name, link
        self.clock = Clock(folder / "clocks" / name)
        self.log = folder / f"{name}.log"
        self.is_ready = asyncio.Event()
        self.child = self.process = None
        self.exits = Counter()
        """The last line of each run that ended by itself."""

    @asynccontextmanager
    async def running(self, module, arguments, variables, ready, needs=None):
        """It is started only while the program that it `needs` is ready."""
        command = (sys.executable, "-m", module, *map(str, arguments))
        variables = {"PATH": os.defpath, **self.clock.variables, **variables}
        self._is_stopping = False

        async def supervise():
            while not self._is_stopping:
                if needs:
                    await needs.is_ready.wait()
                await self._run_once(command, variables, ready)

        supervising = asyncio.create_task(supervise())
        try:
            yield self
        finally:
            self._is_stopping = True
            if self.child and self.child.returncode is None:
                self.child.terminate()
                await asyncio.wait([supervising], timeout=_STOP_SECONDS)
            supervising.cancel()

    async def _run_once(self, command, variables, ready):
        pipe, last = asyncio.subprocess.PIPE, ""
        # Its output comes through a pipe, which a full disk does not affect.
        self.child = await asyncio.create_subprocess_exec(
            *command, env=variables, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT
        )
        with suppress(psutil.Error):
            self.process = psutil.Process(self.child.pid)
        async for line in self.child.stdout:
            self.on_line(last := line.decode(errors="replace").rstrip())
            if re.search(ready, last):
                self.is_ready.set()
        self.is_ready.clear()
        self.on_end()
        if (code := await self.child.wait()) >= 0 and not self._is_stopping:
            self.exits[last] += 1
        self.note(f"ended with {code}")

    def on_line(self, line):
        self.note(line)

    def on_end(self):
        pass

    def note(self, text):
        with self.log.open("a") as log:
            print(f"{time.time():.3f} {text}", file=log)
