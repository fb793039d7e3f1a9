"""A huddle's audio socket, opened again for as long as the huddle lasts."""

import asyncio
import random
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from buzz_core import json_text
from buzz_core.client.identity import Identity
from buzz_core.client.transport.connection import socket_to_relay
from buzz_core.errors import BuzzError, NotAdmitted
from buzz_core.huddle.ipc import (
    NOT_A_MEMBER,
    Challenge,
    Connected,
    Disconnected,
    Ended,
    Join,
    Report,
)
from buzz_core.nostr import Event
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import AudioFlags, AudioFrame, ListedPeer, RelayControl
from buzz_core.text import one_line

_PING_SECONDS = 5
"""A dead connection is noticed well within the time for which our relay keeps a huddle."""
_MAX_PAUSE_SECONDS = 3
_MAX_UNSENT = 10
_MAX_UNSENT_BYTES = 2000
_MAX_FAILED_LOGINS = 3
_PASSING = ("huddle_relay_draining", "huddle_owner_unreachable")
_REFUSALS = {"room_full": "This huddle is full.", "not a member": NOT_A_MEMBER}


class RoomSocket:
    def __init__(
        self,
        join: Join,
        report: Callable[[Report], None],
        on_audio: Callable[[ListedPeer, AudioFrame], None],
    ) -> None:
        self.is_connected = False
        self._join, self._report, self._on_audio = join, report, on_audio
        self._relay = RelayAddress.parse(join.relay)
        self._version = huddle_audio.USUAL_VERSION
        self._socket: ClientConnection | None = None
        self._own_index = -1
        self._peers: dict[int, ListedPeer] = {}
        self._sequence = self._failed_logins = 0
        self._unsent: deque[bytes | str] = deque(maxlen=_MAX_UNSENT)
        self._has_unsent = asyncio.Event()

    def log_in(self, event: Event) -> None:
        auth = huddle_audio.Auth(event, self._join.parent, self._version)
        self._queue(json_text.encode(auth))

    def send(self, opus: bytes, level: int, flags: AudioFlags) -> None:
        """While the connection is slow or down, old audio is dropped."""
        if self.is_connected:
            self._sequence += 1
            self._queue(huddle_audio.pack(opus, self._version, self._sequence, level, flags))

    async def leave(self) -> None:
        with suppress(ConnectionClosed, TimeoutError):
            async with asyncio.timeout(1):
                if self._socket:
                    await self._socket.send(json_text.encode(huddle_audio.Leave()))
                    await self._socket.close()

    async def run(self) -> Ended:
        pause = 0.1
        while True:
            try:
                if ended := await self._attend():
                    return ended
            except NotAdmitted as refusal:
                return Ended(str(refusal))
            except (BuzzError, ConnectionClosed):
                pass
            if self.is_connected:
                self.is_connected, pause = False, 0.1
                self._report(Disconnected())
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    async def _attend(self) -> Ended | None:
        socket = self._socket = await socket_to_relay(
            self._relay,
            Identity.without_secret(self._join.key),
            huddle_audio.path_of(self._join.room),
            ping_interval=_PING_SECONDS,
            ping_timeout=_PING_SECONDS,
            compression=None,
            write_limit=_MAX_UNSENT_BYTES,
        )
        self._unsent.clear()
        self._peers.clear()
        sending = asyncio.create_task(self._send_all(socket))
        try:
            async for data in socket:
                if isinstance(data, bytes):
                    self._take_audio(data)
                elif (control := json_text.decode_or_none(data, RelayControl)) is None:
                    continue
                elif control.type == "error":
                    return self._outcome_of(control)
                else:
                    self._take_control(control)
            return None
        finally:
            sending.cancel()
            socket.transport.abort()  # Not a close, which would count as leaving.

    def _queue(self, frame: bytes | str) -> None:
        self._unsent.append(frame)
        self._has_unsent.set()

    async def _send_all(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while await self._has_unsent.wait():
                self._has_unsent.clear()
                while self._unsent:
                    await socket.send(self._unsent.popleft())

    def _take_audio(self, data: bytes) -> None:
        frame = huddle_audio.unpack(data, self._version)
        sender = self._peers.get(frame.peer_index) if frame else None
        if frame and sender and frame.epoch in (None, sender.epoch):
            self._on_audio(sender, frame)

    def _take_control(self, control: RelayControl) -> None:
        if control.type == "challenge":
            self._report(Challenge(control.challenge))
            return
        if control.type == "left":
            self._peers.pop(control.peer_index, None)
        elif control.type in ("joined", "roster"):
            self._peers = {x.peer_index: x for x in control.peers if is_hex_id(x.pubkey)}
        if not self.is_connected and (control.type, control.pubkey) == ("joined", self._join.key):
            self.is_connected, self._own_index, self._failed_logins = True, control.peer_index, 0
        if self.is_connected:
            others = (x.pubkey for index, x in self._peers.items() if index != self._own_index)
            self._report(Connected((*others,)))

    def _outcome_of(self, error: RelayControl) -> Ended | None:
        """Return `None` if another attempt may succeed."""
        if error.pinned_version in set(huddle_audio.VERSIONS) - {self._version}:
            self._version = error.pinned_version
            return None
        if error.code == "room_ended" or error.message == "huddle has ended":
            return Ended()
        if error.code in _PASSING or error.message.startswith(("error:", "rate-limited:")):
            return None
        if error.message.startswith("auth"):  # The program may have been slow to sign.
            self._failed_logins += 1
            if self._failed_logins < _MAX_FAILED_LOGINS:
                return None
        known = _REFUSALS.get(error.code or error.message)
        return Ended(known or f"The relay keeps you out of this huddle: {one_line(error.message)}")
