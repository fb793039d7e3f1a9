"""Start a command with no sandbox. Each kind of sandbox has the same three steps."""

import asyncio
import os
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from buzz_agents.sandbox.layout import Layout

LOOPBACK = "127.0.0.1"
Stream = int | IO[Any] | tuple[int, int, int]
"""For both outputs, with a pipe for input. Or else each of the three standard streams."""


class Isolation:
    """For one command: `reserve_port`, then `start`, and `listen` on the reserved ports."""

    has_own_loopback = False
    """Then a port of the host's is there only if the caller listens on it and passes it on."""
    own_processes = 0
    """How many of the first processes are the sandbox's, and take the others with them."""
    companion: Sequence[str] = ()
    """A command that starts beside the other, with no streams, if there is `has_own_loopback`."""

    def __init__(self) -> None:
        self._listeners: dict[tuple[str, int], socket.socket] = {}
        self.listener_inodes: set[int] = set()
        """Of the caller's listeners on its own loopback."""

    def reserve_port(self) -> int:
        listener = socket.create_server((LOOPBACK, 0))
        port: int = listener.getsockname()[1]
        self._listeners[LOOPBACK, port] = listener
        return port

    async def start(
        self,
        command: Sequence[str],
        layout: Layout,
        folder: Path,
        variables: Mapping[str, str],
        output: Stream,
        local_ports: Sequence[tuple[str, int]] = (),
    ) -> asyncio.subprocess.Process:
        """`local_ports` are those of the host's loopback that it may reach."""
        return await spawn(command, folder, variables, output)

    async def listen(self, host: str, port: int) -> socket.socket:
        """Return a socket that accepts what the command sends there. The caller closes it."""
        return self._listeners.pop((host, port))

    async def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        """Return one that is in the command's network."""
        return socket.socket(family)

    def close(self) -> None:
        while self._listeners:
            self._listeners.popitem()[1].close()


def bare_python(script: str) -> tuple[str, ...]:
    """Return the command that runs a script of ours with no package or setting of anyone's."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable)), "-IS", script


async def spawn(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    output: Stream,
    descriptors: Sequence[int] = (),
) -> asyncio.subprocess.Process:
    streams = output if isinstance(output, tuple) else (asyncio.subprocess.PIPE, output, output)
    return await asyncio.create_subprocess_exec(
        *command,
        cwd=folder,
        env=variables,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        start_new_session=True,
        pass_fds=descriptors,
    )
