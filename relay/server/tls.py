"""TLS with the relay's own certificate, on a port that can still tell a plain client what to do."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from buzz_core.local.files import write_private, writing
from buzz_core.nostr.address import RelayAddress
from relay import limits

IN_USE_FILE = "uses-tls"
_HANDSHAKE_RECORD = b"\x16"
_HANDSHAKE_SECONDS = 10
_HTTPS_PORT = 443


@dataclass(frozen=True)
class Tls:
    context: ssl.SSLContext
    pin: str

    @classmethod
    def of(cls, folder: Path) -> Self:
        from buzz_core.local import certificate  # Late: a relay on loopback needs no X.509.

        path = folder / certificate.FILE
        pin = certificate.ensure_certificate(path)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(path, password="")
        except OSError:
            raise certificate.unusable(path) from None
        return cls(context, pin)

    @classmethod
    def last_used_in(cls, folder: Path) -> Self | None:
        return cls.of(folder) if (folder / IN_USE_FILE).exists() else None

    def reached_at(self, name: RelayAddress, port: int | None = None) -> RelayAddress:
        """Add the pin to an address of the relay on `port`, unless it is a tunnel or a proxy."""
        is_proxy = name.secure and name.port == _HTTPS_PORT and port != _HTTPS_PORT
        return name if is_proxy or name.is_localhost else name.pinned(self.pin)


def record_use(folder: Path, tls: Tls | None) -> None:
    """Record whether TLS is in use, so that operator commands know if a link needs the pin."""
    if tls:
        write_private(folder / IN_USE_FILE, b"")
    else:
        with writing(folder):
            (folder / IN_USE_FILE).unlink(missing_ok=True)


@dataclass(eq=False)
class TlsDetector(asyncio.Protocol):
    """Looks at a connection's first byte, and hands it on either through TLS or as it is."""

    tls: Tls
    serve: Callable[[], asyncio.Protocol]
    tasks: set[asyncio.Task[None]]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # A transport cannot put back what it has read, so a copy of its socket takes its place.
        with suppress(OSError):
            task = asyncio.create_task(self._connect(transport.get_extra_info("socket").dup()))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)
        transport.close()

    async def _connect(self, connection: socket.socket) -> None:
        connect = asyncio.get_running_loop().connect_accepted_socket
        try:
            if await _first_byte(connection) == _HANDSHAKE_RECORD:
                await connect(
                    self.serve,
                    connection,
                    ssl=self.tls.context,
                    ssl_handshake_timeout=_HANDSHAKE_SECONDS,
                )
            else:
                await connect(self.serve, connection)
        except (OSError, asyncio.CancelledError):
            connection.close()


async def _first_byte(connection: socket.socket) -> bytes:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), readable.set)
    try:
        async with asyncio.timeout(limits.AUTH_SECONDS):
            await readable.wait()
    finally:
        loop.remove_reader(connection.fileno())
    return connection.recv(1, socket.MSG_PEEK)
