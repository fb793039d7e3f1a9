"""A loopback proxy between one program and the relay, which cuts one connection at a time."""

import asyncio
from contextlib import asynccontextmanager, suppress

from buzz_core.nostr.address import RelayAddress

OPEN, REQUEST, REPLY = "while open", "before a request arrives", "before its reply"
_WAIT_SECONDS = 2


class Link:
    def __init__(self, relay_port):
        self._relay_port = relay_port
        self._connections = []
        self._moment, self._doomed, self._was_cut = None, None, asyncio.Event()

    @asynccontextmanager
    async def listening(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = RelayAddress("127.0.0.1", server.sockets[0].getsockname()[1])
        try:
            yield self
        finally:
            server.close()

    async def cut(self, moment, chance):
        """Return whether there was a connection to cut at such a moment."""
        if self._moment or not self._connections:
            return False
        self._moment = moment
        self._was_cut.clear()
        if moment == OPEN:
            self._abort(chance.choice(self._connections))
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._was_cut.wait()
        self._moment = self._doomed = None
        return self._was_cut.is_set()

    def _abort(self, connection):
        self._was_cut.set()
        for writer in connection:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        try:
            from_relay, to_relay = await asyncio.open_connection("127.0.0.1", self._relay_port)
        except OSError:
            writer.transport.abort()
            return
        self._connections.append(connection := (writer, to_relay))
        await asyncio.gather(
            self._pipe(reader, to_relay, connection, self._loses_request),
            self._pipe(from_relay, writer, connection, self._loses_reply),
        )
        self._connections.remove(connection)

    async def _pipe(self, reader, writer, connection, is_lost):
        with suppress(OSError):
            while (data := await reader.read(65536)) and not writer.is_closing():
                if not self._was_cut.is_set() and is_lost(connection):
                    self._abort(connection)
                else:
                    writer.write(data)
        writer.close()

    def _loses_request(self, connection):
        if self._moment == REPLY:
            self._doomed = connection
        return self._moment == REQUEST

    def _loses_reply(self, connection):
        return connection is self._doomed
