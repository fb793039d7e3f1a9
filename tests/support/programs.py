"""Our installed commands, run as processes."""

import asyncio
import itertools
import json
import os
import re
import signal
import socket
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.nostr.address import RelayAddress
from tests.support.warm import pid_behind

SCRIPTED_RUNTIME = (sys.executable, str(Path(__file__).with_name("scripted_runtime.py")))
_turns = itertools.count(os.getpid())


def program(name):
    return str(Path(sys.executable).with_name(name))


def unused_port():
    """Below the ports that the system lends out, and in a range of this test worker's own."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    while True:
        port = 10_000 + worker % 40 * 250 + next(_turns) % 250
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def variables_for(identity, address):
    variables = {"BUZZ_RELAY_URL": address.websocket, "BUZZ_PRIVATE_KEY": identity.keys.nsec}
    if identity.attestation:
        variables["BUZZ_AUTH_TAG"] = identity.attestation.to_json()
    return variables


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert (self.code, self.err) == (0, ""), self.err
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line with which it gave up."""
        assert self.code != 0
        (line,) = self.err.splitlines()
        return line


async def run(name, *arguments, stdin=b"", **variables):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        program(name), *arguments, env=os.environ | variables, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        out, err = await process.communicate(stdin)
    finally:
        await _end(process)
    return Finished(process.returncode, out.decode(), err.decode())


class Started:
    """A process whose `pid` and `kill` reach the program, even if that was started warm."""

    def __init__(self, process):
        self._process = process
        self.pid = pid_behind(process.pid)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def __getattr__(self, name):
        return getattr(self._process, name)


@asynccontextmanager
async def started(name, *arguments, ready, env):
    """Run a long-lived program. Yield it and its first line that matches `ready`."""
    process = await asyncio.create_subprocess_exec(
        program(name),
        *arguments,
        env=dict(env),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    echoing = None
    try:
        while not (match := re.search(ready, line := (await process.stdout.readline()).decode())):
            print(line, end="")
            assert line, f"{name} ended before it was ready"
        echoing = asyncio.create_task(_echo(process.stdout))
        yield Started(process), match
    finally:
        await _end(process)
        if echoing:
            echoing.cancel()


@asynccontextmanager
async def relay_process(folder, *arguments):
    flags = ("--port=0", f"--data-dir={folder}", *arguments)
    async with started("buzz-relay", *flags, ready=r"ws://[^,]+", env=os.environ) as (process, url):
        yield process, RelayAddress.parse(url[0])


async def _echo(stream):
    async for line in stream:
        print(line.decode(), end="")


async def _end(process):
    if process.returncode is None:
        process.terminate()
    await process.wait()
