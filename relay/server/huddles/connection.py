"""Writing to one peer's socket, without ever waiting for it."""

import asyncio
import socket
import uuid

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from buzz_core.protocol.chat import huddle_audio
from relay import limits
from relay.policy.huddles import AudioRefusal
from relay.refusal import Refusal
from relay.server.send_queue import frame_header
from relay.state import Principal

_CLOSE_SECONDS = 2


class AudioConnection:
    def __init__(self, request: web.Request) -> None:
        self.admission = str(uuid.uuid4())
        self.principal = Principal("", None)
        self.is_admitted = False
        """From its `joined` until it is closed."""
        self.is_closed = False
        self._transport = request.transport
        if self._transport and (raw := self._transport.get_extra_info("socket")):
            # The system's own buffer would hold minutes of audio for a listener who has stalled.
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, limits.AUDIO_BACKLOG_BYTES)

    def send_audio(self, framed: bytes) -> None:
        if self.is_admitted:
            self._write(framed, limits.AUDIO_BACKLOG_BYTES)

    def send(self, control: msgspec.Struct) -> None:
        text = msgspec.json.encode(control)
        if not self._write(
            frame_header(WSMsgType.TEXT, len(text)) + text, limits.HUDDLE_BACKLOG_BYTES
        ):
            self.drop()  # It would have a wrong list of peers.

    def refuse(self, why: Refusal, code: int = WSCloseCode.POLICY_VIOLATION) -> None:
        """Say why, and close. Nothing is heard or sent after this."""
        self.send(why.frame if isinstance(why, AudioRefusal) else huddle_audio.Error(str(why)))
        self._write(
            frame_header(WSMsgType.CLOSE, 2) + code.to_bytes(2), limits.HUDDLE_BACKLOG_BYTES
        )
        self.is_admitted, self.is_closed = False, True
        asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self.drop)

    def drop(self) -> None:
        self.is_admitted, self.is_closed = False, True
        if self._transport:
            self._transport.abort()

    def _write(self, framed: bytes, most_unsent: int) -> bool:
        transport = self._transport
        if self.is_closed or transport is None or transport.is_closing():
            return True
        if fits := transport.get_write_buffer_size() <= most_unsent:
            transport.write(framed)
        return fits
