"""A socket's bounded send queue, so that a slow reader never delays anyone else."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from aiohttp import WSMsgType, web

from relay import limits


class Outbound:
    def __init__(self, socket: web.WebSocketResponse, drop: Callable[[], None]) -> None:
        self._socket = socket
        self._drop = drop
        self._frames: deque[bytes] = deque()
        self._bytes = 0
        self._sending: asyncio.Task[None] | None = None

    def push(self, frame: bytes) -> None:
        self._bytes += len(frame)
        if self._bytes > limits.OUTBOUND_BYTES:
            self._frames.clear()
            self._drop()
            return
        self._frames.append(frame)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def make_room(self) -> None:
        """Wait until a large answer can go on without filling the queue."""
        if self._bytes > limits.OUTBOUND_BYTES // 4:
            await self.flush()

    async def flush(self) -> None:
        if self._sending:
            await asyncio.shield(self._sending)

    async def _send_all(self) -> None:
        with suppress(ConnectionError):
            while self._frames:
                frame = self._frames.popleft()
                self._bytes -= len(frame)
                await self._socket.send_frame(frame, WSMsgType.TEXT)
