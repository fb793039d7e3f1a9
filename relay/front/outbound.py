"""A socket's bounded send queue, so that a slow reader never delays anyone else."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from relay import limits

_FAIR_SHARE_BYTES = limits.TOTAL_OUTBOUND_BYTES // limits.CONNECTIONS


@dataclass
class Backlog:
    """The bytes that wait in all queues together."""

    bytes: int = 0


class Outbound:
    def __init__(
        self, socket: web.WebSocketResponse, backlog: Backlog, drop: Callable[[], None]
    ) -> None:
        self._socket = socket
        self._backlog = backlog
        self._drop = drop
        self._frames: deque[bytes] = deque()
        self._bytes = 0
        self._sending: asyncio.Task[None] | None = None
        self._closed = False

    def push(self, frame: bytes) -> None:
        if self._closed:
            return
        is_crowded = self._backlog.bytes > limits.TOTAL_OUTBOUND_BYTES
        if self._bytes > (_FAIR_SHARE_BYTES if is_crowded else limits.OUTBOUND_BYTES):
            self.close()
            self._drop()
            return
        self._frames.append(frame)
        self._bytes += len(frame)
        self._backlog.bytes += len(frame)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def make_room(self) -> None:
        """Wait until a large answer can go on without filling the queue."""
        if self._bytes > limits.OUTBOUND_BYTES // 4:
            await self.flush()

    async def flush(self) -> None:
        if self._sending:
            await asyncio.shield(self._sending)

    def close(self) -> None:
        self._closed = True
        self._frames.clear()
        self._backlog.bytes -= self._bytes
        self._bytes = 0

    async def _send_all(self) -> None:
        with suppress(ConnectionError):
            while self._frames:
                frame = self._frames.popleft()
                self._bytes -= len(frame)
                self._backlog.bytes -= len(frame)
                await self._socket.send_frame(frame, WSMsgType.TEXT)
