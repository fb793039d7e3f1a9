"""The harness's end of the socket at which its owner asks for a shell."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from buzz_agents.sandbox import shell_socket
from buzz_agents.sandbox.shell_socket import MAX_REQUEST_BYTES, Reply, ShellRequest
from buzz_core.errors import InvalidInput

_REQUEST_SECONDS = 10
_UNREADABLE = "The agent cannot read that request. Restart it, so that it has this version."


@contextmanager
def listening_in(folder: Path) -> Iterator[socket.socket]:
    """Only this account can enter the agent's folder, and no sandbox has it."""
    path = folder / shell_socket.NAME
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with suppress(OSError):  # Linux then creates the file with this mode. macOS refuses.
            os.fchmod(listener.fileno(), 0o600)
        with shell_socket.address_in(folder) as address:
            listener.bind(address)
        try:
            path.chmod(0o600)
            listener.listen()
            listener.setblocking(False)
            yield listener
        finally:
            path.unlink(missing_ok=True)


class ShellCaller:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.streams: list[int] = []

    async def request(self) -> ShellRequest:
        loop, line = asyncio.get_running_loop(), b""
        with suppress(OSError, msgspec.DecodeError):
            async with asyncio.timeout(_REQUEST_SECONDS):
                await self._readable()
                self.streams = socket.recv_fds(self._connection, 1, 3)[1]
                for each in self.streams:
                    os.set_inheritable(each, False)
                while not line.endswith(b"\n") and len(line) <= MAX_REQUEST_BYTES:
                    if not (more := await loop.sock_recv(self._connection, MAX_REQUEST_BYTES)):
                        break
                    line += more
            request = msgspec.json.decode(line, type=ShellRequest)
            if len(self.streams) == 3 and request.command:
                return request
        raise InvalidInput(_UNREADABLE)

    async def leaves(self) -> None:
        await self._readable()

    def tell(self, reply: Reply) -> None:
        """Replies are short, so only a caller that has stopped reading loses one."""
        with suppress(OSError):
            self._connection.send(shell_socket.line_of(reply))

    def close_streams(self) -> None:
        while self.streams:
            os.close(self.streams.pop())

    def close(self) -> None:
        self.close_streams()
        self._connection.close()

    async def _readable(self) -> None:
        loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(descriptor := self._connection.fileno(), is_readable.set)
        try:
            await is_readable.wait()
        finally:
            loop.remove_reader(descriptor)
