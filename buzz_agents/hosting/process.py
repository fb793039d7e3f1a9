"""Run a program once, with limits on its time and its output."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from buzz_agents.hosting import launcher
from buzz_core.waiting import wait_for_event

MAX_REPLY_BYTES = 2**20
_MAX_STDERR_BYTES = 2**16
# A child that it leaves behind may hold the pipes open for ever.
_DRAIN_SECONDS = 0.5


class ProcessResult(msgspec.Struct, frozen=True):
    code: int | None
    """`None` if we ended it."""
    stdout: bytes
    stderr: str


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.finished = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self.stderr += data
            if len(self.stderr) > _MAX_STDERR_BYTES:
                # By whole lines, since half of a secret would not be recognised.
                self.stderr = self.stderr[-_MAX_STDERR_BYTES:].partition(b"\n")[2]
        elif len(self.stdout) <= MAX_REPLY_BYTES:
            self.stdout += data
        if len(self.stdout) > MAX_REPLY_BYTES:
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run(
    command: Sequence[str],
    seconds: float,
    *,
    request: bytes = b"",
    folder: Path | None = None,
    variables: dict[str, str] | None = None,
) -> ProcessResult:
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *command,
        cwd=folder,
        env=launcher.inherited_variables() | (variables or {}),
        start_new_session=True,  # With no terminal, it cannot prompt over our screen.
    )
    with closing(transport):
        try:
            stdin = transport.get_pipe_transport(0)
            assert isinstance(stdin, asyncio.WriteTransport)
            stdin.write(request)
            stdin.close()
            await wait_for_event(output.finished, seconds)
        finally:
            if (code := transport.get_returncode()) is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(transport.get_pid(), signal.SIGKILL)
            await wait_for_event(output.drained, _DRAIN_SECONDS)
    return ProcessResult(code, bytes(output.stdout), output.stderr.decode(errors="replace"))
