"""An answer to the HTTP client. The first byte is the size of the pieces in which it comes."""

import asyncio
import gzip
from contextlib import suppress

from buzz_core.client.transport import relay_clock
from buzz_core.client.transport.http_link import HttpLink, NotHttp, TransferInterrupted
from buzz_core.nostr.address import RelayAddress

_RELAY = RelayAddress("relay.example", 443)
_LOOP = asyncio.new_event_loop()
_OK = b"HTTP/1.1 200 OK\r\n"

SEEDS = (
    b"\xff" + _OK + b"Date: Fri, 25 Dec 2026 10:41:00 GMT\r\nContent-Length: 2\r\n\r\n[]",
    b"\x07" + _OK + b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\n[]\r\n0\r\nLast: 1\r\n\r\n",
    b"\x10" + _OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"[]" * 500, mtime=0),
    b"\x20HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 204 No Content\r\nConnection: keep-alive\r\n\r\n",
    b"\xffHTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x00",
)


class _Transport(asyncio.Transport):
    """Gives the link one piece whenever it reads, and then hangs up."""

    def __init__(self, link: HttpLink, pieces: list[bytes]) -> None:
        self._link, self._pieces = link, iter(pieces)
        self._is_closed = False

    def resume_reading(self) -> None:
        asyncio.get_running_loop().call_soon(self._deliver)

    def _deliver(self) -> None:
        if self._is_closed:
            return
        try:
            if piece := next(self._pieces, None):
                self._link.data_received(piece)
            else:
                self._link.connection_lost(None)
        except Exception as error:  # The loop would only log it.
            self._link.close(error)

    def abort(self) -> None:
        self._is_closed = True

    def is_closing(self) -> bool:
        return self._is_closed

    def get_write_buffer_size(self) -> int:
        return 0

    def write(self, data: bytes | bytearray | memoryview) -> None:
        pass

    def pause_reading(self) -> None:
        pass


async def _read(pieces: list[bytes]) -> None:
    link = HttpLink()
    link.connection_made(_Transport(link, pieces))
    with suppress(NotHttp, TransferInterrupted):
        response = await link.ask("GET /", {"Host": _RELAY.host})
        relay_clock.record_date(_RELAY, response.headers.get("date"))
        async for _ in link.body():
            pass
    link.finish()
    link.close()


def check(data: bytes) -> None:
    size = int.from_bytes(data[:1]) or 1
    _LOOP.run_until_complete(
        _read([data[start : start + size] for start in range(1, len(data), size)])
    )
