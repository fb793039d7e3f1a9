"""A program on a real pseudo-terminal, with every byte that it writes."""

import asyncio
import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
import time
from contextlib import asynccontextmanager

from tests.support.terminal_screen import Screen

_ESCAPE = re.compile(rb"\x1b\[[0-9;?<>=]*[ -/]*[@-~]")


class Terminal:
    def __init__(self, descriptor, size):
        self.process = None
        self.output = bytearray()
        self.started_at = time.perf_counter()
        self._read_at = self.started_at
        self._descriptor = descriptor
        self._grew = asyncio.Event()
        self._screen = Screen(size)

    def write(self, keys):
        os.write(self._descriptor, keys.encode())

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._descriptor)[3] & termios.ECHO)

    async def shows(self, text, since=0, patience=40):
        """Return the time at which this text had been drawn after byte `since`."""
        return await self._until(lambda: self._has_drawn(text, since), patience)

    async def receives(self, text, since=0, patience=40):
        """The same for text that is written in one piece. It takes less work."""
        return await self._until(lambda: self.output.find(text.encode(), since) >= 0, patience)

    async def _until(self, condition, patience):
        async with asyncio.timeout(patience):
            while not condition():
                self._grew.clear()
                await self._grew.wait()
        return self._read_at

    def _has_drawn(self, text, since):
        if text.encode() in _ESCAPE.sub(b"", self.output[since:]):
            return True
        self._screen.catch_up(self.output)
        return self._screen.has_drawn(text, since)

    def read(self):
        try:
            self.receive(os.read(self._descriptor, 2**20))
        except OSError:  # The program has gone.
            asyncio.get_running_loop().remove_reader(self._descriptor)

    def receive(self, data):
        self.output += data
        self._read_at = time.perf_counter()
        self._grew.set()


@asynccontextmanager
async def on_terminal(*command, size=(120, 36), kind=Terminal, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
    env = {k: v for k, v in (os.environ | variables).items() if k not in ("COLUMNS", "LINES")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    terminal = kind(ours, size)
    # Under nohup, the tests would otherwise pass on that a hang-up is ignored.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        terminal.process = subprocess.Popen(command, env=env, start_new_session=True, **streams)
    finally:
        signal.signal(signal.SIGHUP, inherited)
    os.close(theirs)
    asyncio.get_running_loop().add_reader(ours, terminal.read)
    try:
        yield terminal
    finally:
        terminal.process.terminate()
        await asyncio.to_thread(terminal.process.wait)
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
