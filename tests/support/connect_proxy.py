"""An HTTP proxy on loopback, as a company has. Every name leads to one loopback port."""

import asyncio
import base64
import re
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

USER, PASSWORD = "ada", "s3cret/ü@:#"


class ConnectProxy:
    def __init__(self):
        self.port = self.target = None
        self.refusal = None
        """Bytes with which to answer everything."""
        self.requests = []
        self.writers = []

    def url(self, password=PASSWORD):
        return f"http://{USER}:{quote(password, safe='')}@127.0.0.1:{self.port}"

    def refuse(self, status):
        self.refusal = _answer(status)

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            await self._answer(await reader.readuntil(b"\r\n\r\n"), reader, writer)
        writer.close()

    async def _answer(self, head, reader, writer):
        self.requests.append(" ".join(head.decode().split()[:2]))
        if self.refusal or base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
            writer.write(self.refusal or _answer(407))
            return
        far_reader, far_writer = await asyncio.open_connection(*self.target)
        self.writers.append(far_writer)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            head = re.sub(rb"http://[^/]+", b"", head, count=1)
            head = re.sub(rb"(?im)^(proxy-\S+|connection):.*\n", b"", head)
            far_writer.write(head[:-2] + b"Connection: close\r\n\r\n")
        await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


def _answer(status):
    headers = 'Proxy-Authenticate: Basic realm="x"\r\nContent-Length: 0\r\nConnection: close'
    return f"HTTP/1.1 {status} No\r\n{headers}\r\n\r\n".encode()


async def _pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def connect_proxy():
    proxy = ConnectProxy()
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.port = server.sockets[0].getsockname()[1]
    try:
        yield proxy
    finally:
        server.close()
        for writer in proxy.writers:
            writer.transport.abort()
