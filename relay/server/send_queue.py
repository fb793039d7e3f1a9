"""A socket's bounded send queue, so that a slow reader never delays anyone else."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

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
        self._frames: list[bytes] = []
        self._bytes = 0
        self._loop = asyncio.get_running_loop()
        self._draining: asyncio.Task[None] | None = None
        self._closed = False

    def push(self, frame: bytes) -> None:
        if self._closed:
            return
        is_crowded = self._backlog.bytes > limits.TOTAL_OUTBOUND_BYTES
        if self._bytes > (_FAIR_SHARE_BYTES if is_crowded else limits.OUTBOUND_BYTES):
            self.close()
            self._drop()
            return
        if not self._frames:
            self._loop.call_soon(self._send)
        self._frames.append(frame)
        self._bytes += len(frame)
        self._backlog.bytes += len(frame)

    async def push_all(self, frames: list[bytes]) -> None:
        """A large answer waits for its reader as it goes."""
        size = sum(map(len, frames))
        if self._bytes + size < _WRITE_BYTES and not self._closed:
            self._frames += frames
            self._bytes += size
            self._backlog.bytes += size
            self._send()
            return
        for frame in frames:
            self.push(frame)
            if self._bytes > limits.OUTBOUND_BYTES // 4:
                await self.flush()

    def _send(self) -> None:
        """One system call for many frames. aiohttp's own `send_frame` makes one for each."""
        transport, frames = self._request.transport, self._frames
        while frames and transport and not transport.is_closing() and not self._draining:
            if self._request.protocol.writing_paused:
                self._draining = asyncio.create_task(self._drain())
                return
            parts: list[bytes] = []
            size = 0
            for frame in frames:
                parts += (_text_header(len(frame)), frame)
                if (size := size + len(frame)) >= _WRITE_BYTES:
                    break
            del frames[: len(parts) // 2]
            self._bytes -= size
            self._backlog.bytes -= size
            transport.write(b"".join(parts))

    async def flush(self) -> None:
        self._send()
        while self._draining:
            await asyncio.shield(self._draining)

    def close(self) -> None:
        self._closed = True
        self._frames.clear()
        self._backlog.bytes -= self._bytes
        self._bytes = 0

    async def _drain(self) -> None:
        try:
            await self._request.writer.drain()
        except ConnectionError:
            self.close()
        self._draining = None
        self._send()


def frame_header(type_: WSMsgType, length: int) -> bytes:
    """RFC 6455's header for a whole, unmasked frame."""
    first = 0x80 | type_
    if length < 126:
        return bytes((first, length))
    if length < 2**16:
        return bytes((first, 126)) + length.to_bytes(2)
    return bytes((first, 127)) + length.to_bytes(8)


_text_header = lru_cache(4096)(partial(frame_header, WSMsgType.TEXT))
