"""Running `git` on the relay, with none of the operator's own settings."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from buzz_core.errors import StorageError
from buzz_core.text import one_line

_NICENESS = 10  # Chat comes first.
_PIPE_BYTES = 256 * 1024
_GRACE_SECONDS = 5
# On macOS, git's default method leaves the data in the drive's cache.
_DURABLE = ("-c", "core.fsync=all", "-c", "core.fsyncMethod=fsync")
_GIT = ("git", *_DURABLE, "-c", f"core.hooksPath={os.devnull}")


class GitProcessError(StorageError):
    def __init__(self, stderr: str, stdout: str = "") -> None:
        super().__init__(f"git failed: {one_line(stderr, 400)}")
        self.stderr, self.stdout = stderr, stdout


def run(
    *arguments: str | Path,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    locks: Sequence[int] = (),
) -> str:
    """Return what git prints. It holds `locks` until it ends, even if the relay ends first."""
    with subprocess.Popen(
        [*_GIT, *arguments],
        env=_environment(variables),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        pass_fds=locks,
    ) as process:
        _lower_priority(process.pid)
        output, stderr = process.communicate(stdin.encode())
    if process.returncode:
        raise GitProcessError(stderr.decode(errors="replace"), output.decode(errors="replace"))
    return output.decode(errors="replace")


@asynccontextmanager
async def running(
    *arguments: str | Path, variables: Mapping[str, str]
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run git with pipes, and end it with the block. The caller reads its stderr."""
    process = await asyncio.create_subprocess_exec(
        *_GIT,
        *arguments,
        env=_environment(variables),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        limit=_PIPE_BYTES,
    )
    _lower_priority(process.pid)
    try:
        yield process
    finally:
        await asyncio.shield(_end(process))


async def _end(process: asyncio.subprocess.Process) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal_number)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                assert process.stdin and process.stdout, "both are pipes"
                process.stdin.close()
                await process.stdout.read()
                await process.wait()
                return


def _lower_priority(group: int) -> None:
    with suppress(OSError):
        os.setpriority(os.PRIO_PGRP, group, _NICENESS)


def _environment(variables: Mapping[str, str] | None) -> dict[str, str]:
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        **(variables or {}),
    }
