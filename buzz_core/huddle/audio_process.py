"""Start the audio process, talk to it, and start it again if it dies."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from buzz_core.huddle.ipc import Command, Disconnected, Ended, Join, Report, Setup
from buzz_core.text import one_line

_MAX_CRASHES, _CRASH_WINDOW_SECONDS = 3, 60
_EXIT_SECONDS = 3
_KEPT_BYTES = 2000
_SECRETS = ("PRIVATE_KEY", "API_KEY", "TOKEN", "SECRET")


class AudioProcess:
    def __init__(
        self, setup: Setup, on_report: Callable[[Report], None], join: Join | None = None
    ) -> None:
        self.setup = setup
        self._on_report = on_report
        self._join = join
        self._input: asyncio.StreamWriter | None = None
        self._printed = b""

    def change(self, **fields: object) -> None:
        if (setup := msgspec.structs.replace(self.setup, **fields)) != self.setup:
            self.setup = setup
            self.send(setup)

    def send(self, command: Command) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(msgspec.json.encode(command) + b"\n")

    async def run(self) -> Ended:
        """Run until the huddle ends. Cancelling this leaves the huddle."""
        crashes: list[float] = []
        while (ended := await self._run_once()) is None:
            now = time.monotonic()
            crashes = [*(x for x in crashes if now - x < _CRASH_WINDOW_SECONDS), now]
            if len(crashes) == _MAX_CRASHES:
                last = ["", *self._printed.decode(errors="replace").splitlines()][-1]
                return Ended(f"The audio process keeps failing. {one_line(last)}".strip())
            self._on_report(Disconnected())
        return ended

    async def _run_once(self) -> Ended | None:
        pipe = asyncio.subprocess.PIPE
        variables = {x: y for x, y in os.environ.items() if not any(z in x for z in _SECRETS)}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "buzz_core.huddle.audio"),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=variables,
            start_new_session=True,  # A ctrl+c must not end it before it has left the huddle.
        )
        assert process.stdin and process.stdout and process.stderr
        self._input = process.stdin
        keeping = asyncio.create_task(self._keep_last_words(process.stderr))
        try:
            self.send(self.setup)
            if self._join:
                self.send(self._join)
            while (line := await process.stdout.readline()).endswith(b"\n"):
                report: Report = msgspec.json.decode(line, type=Report)
                if isinstance(report, Ended):
                    return report
                self._on_report(report)
            return None
        finally:
            process.stdin.close()  # That is its signal to leave.
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.gather(process.wait(), keeping), _EXIT_SECONDS)
            finally:
                if process.returncode is None:
                    process.kill()

    async def _keep_last_words(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(2**16):
            self._printed = (self._printed + data)[-_KEPT_BYTES:]
