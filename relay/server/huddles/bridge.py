"""Audio between the processes of one community, by way of their database.

It is encrypted, since a database's queue of notifications can reach its disk or its log.
"""

import asyncio
import base64
import hmac
import os
from collections.abc import Callable
from contextlib import suppress

import msgspec

from buzz_core.nostr import Keys
from relay.store import Feed

_NONCE_BYTES = 12
_WAITING_FRAMES = 200


class AudioBridge:
    def __init__(self, feed: Feed, keys: Keys, deliver: Callable[[str, str, bytes], None]) -> None:
        # Late: a relay on SQLite need not hold it in memory.
        from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

        key = hmac.digest(keys.shared_secret(keys.public), b"buzz-tui huddle audio", "sha256")
        self._cipher = ChaCha20Poly1305(key)
        self._feed = feed
        self._deliver = deliver
        self._outgoing: asyncio.Queue[str] = asyncio.Queue(_WAITING_FRAMES)
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        """It takes two connections, so only a process that has had a peer holds them."""
        if not self._tasks:
            work = (
                self._feed.send_unstored(self._outgoing),
                self._feed.receive_unstored(self._hear),
            )
            self._tasks = [asyncio.create_task(each) for each in work]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def send(self, room: str, admission: str, frame: bytes) -> None:
        nonce, plain = os.urandom(_NONCE_BYTES), msgspec.msgpack.encode((room, admission, frame))
        if self._outgoing.full():
            self._outgoing.get_nowait()  # The oldest is too late by now.
        self._outgoing.put_nowait(
            base64.b64encode(nonce + self._cipher.encrypt(nonce, plain, None)).decode()
        )

    def _hear(self, text: str) -> None:
        from cryptography.exceptions import InvalidTag

        with suppress(InvalidTag, ValueError):  # Any user of the database can notify.
            data = base64.b64decode(text)
            plain = self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
            self._deliver(*msgspec.msgpack.decode(plain, type=tuple[str, str, bytes]))
