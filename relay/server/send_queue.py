"""A socket's bounded send queue, so that a slow reader never delays anyone else."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from relay import limits

_WRITE_BYTES = 64 * limits.KIB
_FAIR_SHARE_BYTES = limits.TOTAL_OUTBOUND_BYTES // limits.CONNECTIONS


@dataclass
class SendBacklog:
    """The bytes that wait in all queues together."""

    bytes: int = 0


class SendQueue:
    def __init__(
        self, request: web.Request, backlog: SendBacklog, drop: Callable[[], None]
    ) -> None:
        self._request = request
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

    @property
    def is_filling(self) -> bool:
        """Whether a large answer should wait before it goes on."""
        return self._bytes > limits.OUTBOUND_BYTES // 4

    async def flush(self) -> None:
        if self._sending:
            await asyncio.shield(self._sending)

    def close(self) -> None:
        self._closed = True
        self._frames.clear()
        self._backlog.bytes -= self._bytes
        self._bytes = 0

    async def _send_all(self) -> None:
        """One system call for many frames. aiohttp's own `send_frame` makes one for each."""
        with suppress(ConnectionError):
            while self._frames and (transport := self._request.transport):
                if transport.is_closing():
                    return
                parts: list[bytes] = []
                size = 0
                while self._frames and size < _WRITE_BYTES:
                    frame = self._frames.popleft()
                    parts += (frame_header(WSMsgType.TEXT, len(frame)), frame)
                    size += len(frame)
                self._bytes -= size
                self._backlog.bytes -= size
                transport.write(b"".join(parts))
                await self._request.writer.drain()


def frame_header(type_: WSMsgType, length: int) -> bytes:
    """RFC 6455's header for a whole, unmasked frame."""
    first = 0x80 | type_
    if length < 126:
        return bytes((first, length))
    if length < 2**16:
        return bytes((first, 126)) + length.to_bytes(2)
    return bytes((first, 127)) + length.to_bytes(8)
