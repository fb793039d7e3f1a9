"""A loopback proxy that can drop connections, or swallow what the relay says."""

import asyncio
from contextlib import asynccontextmanager, suppress

from buzz_core.nostr.address import RelayAddress
from tests.support.programs import unused_port
from tests.support.relay import running_relay


class Proxy:
    def __init__(self):
        self.address = RelayAddress("127.0.0.1", unused_port())
        self.relay_port = None
        self.is_down = False
        self.is_deaf = False
        """Requests still arrive; their answers do not."""
        self.writers = []

    def drop(self, *, stay_down):
        self.is_down, self.is_deaf = stay_down, False
        for writer in self.writers:
            writer.transport.abort()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        if self.is_down:
            writer.transport.abort()
            return
        relay_reader, relay_writer = await asyncio.open_connection("127.0.0.1", self.relay_port)
        self.writers.append(relay_writer)
        await asyncio.gather(
            _pipe(reader, relay_writer, lambda: True),
            _pipe(relay_reader, writer, lambda: not self.is_deaf),
        )


async def _pipe(reader, writer, passes):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            if passes():
                writer.write(data)
    writer.close()


@asynccontextmanager
async def relay_behind_proxy(folder):
    proxy = Proxy()
    async with running_relay(folder, public=[proxy.address]) as relay:
        proxy.relay_port = relay.address.port
        server = await asyncio.start_server(proxy.serve, "127.0.0.1", proxy.address.port)
        try:
            yield relay, proxy
        finally:
            server.close()
            proxy.drop(stay_down=True)
