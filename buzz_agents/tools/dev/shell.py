"""Run one command, within limits of time and output."""

import asyncio
import os
import time
from pathlib import Path

import msgspec

from buzz_agents.tools.dev.environment import ShellEnvironment
from buzz_agents.tools.dev.processes import CommandProcesses
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local.files import write_private
from buzz_core.text import counted, one_line
from buzz_core.waiting import wait_for_event

DEFAULT_MS = 120_000
MAX_MS = 600_000
WHOLE_BYTES = 50 * 1024
WHOLE_LINES = 2000
TAIL_BYTES = 8 * 1024
ARTIFACT_BYTES = 10 * 2**20
MAX_OUTPUT_BYTES = 256 * 2**20
_TIMED_OUT = 124
_DRAIN_SECONDS = 1


class _Stream:
    def __init__(self) -> None:
        self.head = bytearray()
        self.tail = b""
        self.size = 0

    @property
    def is_long(self) -> bool:
        return self.size > WHOLE_BYTES or self.head.count(b"\n") > WHOLE_LINES

    def append(self, data: bytes) -> None:
        self.head += data[: ARTIFACT_BYTES - len(self.head)]
        self.tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.size += len(data)


class _Capture(asyncio.SubprocessProtocol):
    """The shell's exit is watched apart from its pipes, which a child process may hold open."""

    def __init__(self) -> None:
        self.streams = {"stdout": _Stream(), "stderr": _Stream()}
        self.is_over_limit = False
        self.finished = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        stream = self.streams["stdout" if fd == 1 else "stderr"]
        stream.append(os.fsencode(data))
        if stream.size > MAX_OUTPUT_BYTES:
            self.is_over_limit = True
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run(
    environment: ShellEnvironment, command: str, folder: Path, timeout_ms: int | None
) -> str:
    limit = min(timeout_ms or DEFAULT_MS, MAX_MS)
    started = time.monotonic()
    processes = CommandProcesses()
    environment.running.add(processes)
    try:
        transport, capture = await _start(command, folder, environment.variables | processes.marker)
        try:
            processes.set_leader(transport.get_pid())
            timed_out = not await wait_for_event(capture.finished, limit / 1000)
            ended = processes.kill()
            await wait_for_event(capture.drained, _DRAIN_SECONDS)
        finally:
            transport.close()
    finally:
        processes.kill()
        environment.running.discard(processes)
    notes = []
    if timed_out:
        notes.append(f"It was ended after {limit} ms. timeout_ms can be up to {MAX_MS}.")
    elif capture.is_over_limit:
        notes.append("It was ended after 256 MB of output. Filter it, or send it to a file.")
    elif ended:
        notes.append(f"Ended {counted(ended, 'process', 'processes')} that it had left running.")
    code = _TIMED_OUT if timed_out else transport.get_returncode() or 0
    result: dict[str, object] = {"exit_code": code if code >= 0 else 128 - code}
    for name, stream in capture.streams.items():
        result[name] = (stream.tail if stream.is_long else stream.head).decode(errors="replace")
        result[f"{name}_truncated"] = stream.is_long
        result[f"{name}_artifact"] = (
            _save_artifact(environment, name, stream, notes) if stream.is_long else None
        )
    duration = round(1000 * (time.monotonic() - started))
    result |= {"timed_out": timed_out, "duration_ms": duration, "notes": notes}
    return msgspec.json.encode(result).decode()


async def _start(
    command: str, folder: Path, environment: dict[str, str]
) -> tuple[asyncio.SubprocessTransport, _Capture]:
    shell = os.environ.get("BUZZ_SHELL") or "bash"
    try:
        return await asyncio.get_running_loop().subprocess_exec(
            _Capture,
            *(shell, "-c", command),
            cwd=folder,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
    except (FileNotFoundError, PermissionError):
        raise InvalidInput(
            f"The shell “{one_line(shell)}” cannot be run here. Set BUZZ_SHELL to one that can."
        ) from None
    except (OSError, ValueError) as error:
        raise InvalidInput(
            f"The command could not be started ({error}). Put long or binary text in a file."
        ) from None


def _save_artifact(
    environment: ShellEnvironment, name: str, stream: _Stream, notes: list[str]
) -> str | None:
    cut = f"{name} was {stream.size:,} bytes, and this is its end."
    path = environment.new_artifact(name)
    try:
        write_private(path, bytes(stream.head))
    except StorageError as error:
        notes.append(f"{cut} {error}")
        return None
    kept = "its first 10 MB" if stream.size > ARTIFACT_BYTES else "all of it"
    notes.append(f"{cut} {name}_artifact holds {kept}.")
    return str(path)
