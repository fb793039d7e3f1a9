"""Accept TCP connections, and copy between two of them."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

log = logging.getLogger(__name__)

_MAX_CONNECTIONS = 256
"""More wait to be accepted."""
_CHUNK_BYTES = 2**18

Handler = Callable[[socket.socket], Coroutine[Any, Any, None]]


class ConnectionServer:
    def __init__(self) -> None:
        self.open: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(_MAX_CONNECTIONS)

    def serve(self, listener: socket.socket, handle: Handler) -> asyncio.Task[None]:
        """Cancelling the task closes the listener."""
        task = asyncio.create_task(self._accept(listener, handle))
        task.add_done_callback(lambda _: listener.close())
        return task

    async def _accept(self, listener: socket.socket, handle: Handler) -> None:
        listener.setblocking(False)
        while True:
            await self._room.acquire()
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except BaseException as error:
                self._room.release()
                if not isinstance(error, OSError):
                    raise
                await asyncio.sleep(0.1)  # As when no descriptor is left.
                continue
            self.open.add(task := asyncio.create_task(handle(client)))
            task.add_done_callback(partial(self._ended, client))

    def _ended(self, client: socket.socket, task: "asyncio.Task[None]") -> None:
        client.close()
        self.open.discard(task)
        self._room.release()
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, OSError):
            log.error("A connection failed", exc_info=error)


class PortForward:
    """Joins each connection that a listener gets to a new one."""

    def __init__(
        self, listener: socket.socket, connect: Callable[[], Awaitable[socket.socket]]
    ) -> None:
        self.port: int = listener.getsockname()[1]
        self._connect = connect
        self._connections = ConnectionServer()
        self._accepting = self._connections.serve(listener, self._pass_on)

    @property
    def is_in_use(self) -> bool:
        return bool(self._connections.open)

    def close(self) -> None:
        for task in (self._accepting, *self._connections.open):
            task.cancel()

    async def _pass_on(self, client: socket.socket) -> None:
        with await self._connect() as server:
            await join(client, server)


async def join(client: socket.socket, server: socket.socket) -> None:
    """Return when both have finished sending, or either fails."""
    for each in (client, server):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as group:
            group.create_task(_copy(client, server))
            group.create_task(_copy(server, client))


async def _copy(source: socket.socket, target: socket.socket) -> None:
    loop, buffer = asyncio.get_running_loop(), memoryview(bytearray(_CHUNK_BYTES))
    while count := await loop.sock_recv_into(source, buffer):
        await loop.sock_sendall(target, buffer[:count])
        await asyncio.sleep(0)  # Neither call yields while data flows.
    target.shutdown(socket.SHUT_WR)
