"""One HTTP/1.1 connection: it writes a request, and llhttp parses the answer."""

import asyncio
import re
import zlib
from collections import deque
from collections.abc import AsyncIterator, Mapping
from typing import cast

import httptools

Body = bytes | AsyncIterator[bytes] | None

_MAX_HEAD_BYTES = 2**17
"""Also of what lies between two pieces of a body."""
_PIECE_BYTES = 2**18
_LINE_BREAK = re.compile("[\r\n\0]")


class NotHttp(Exception):
    """The answer does not begin as HTTP does."""


class TransferInterrupted(Exception):
    """The request or its answer did not get through whole."""

    def __init__(self, cause: Exception | None = None) -> None:
        self.cause = cause


class Response:
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.status = 0
        """Until the whole head has come."""
        self.headers: dict[str, str] = {}
        """By their names in lower case."""
        self.pieces: deque[bytes] = deque()
        self.has_begun = self.is_whole = self.keeps_alive = False
        self._bytes_without_progress = 0
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        self.has_begun = True
        self._bytes_without_progress += len(data)
        try:
            self._parser.feed_data(data)
            is_valid = self._bytes_without_progress <= _MAX_HEAD_BYTES
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_valid = False
        if not is_valid:
            raise TransferInterrupted if self.status else NotHttp

    @property
    def ends_with_connection(self) -> bool:
        is_chunked = self.headers.get("transfer-encoding", "").lower().endswith("chunked")
        return bool(self.status) and not (is_chunked or "content-length" in self.headers)

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise NotHttp  # A second answer to one request.
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # The real answer follows a 1xx.
            self.status, self._bytes_without_progress = status, 0

    def on_body(self, piece: bytes) -> None:
        self.pieces.append(piece)
        self._bytes_without_progress = 0

    def on_message_complete(self) -> None:
        self.is_whole = bool(self.status)
        self.keeps_alive = self._parser.should_keep_alive()


class HttpLink(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.response = Response()
        self._failure: Exception | None = None
        self._is_awaited = False
        self._sending: asyncio.Task[None] | None = None
        self._has_news = asyncio.Event()
        self._can_write = asyncio.Event()
        self._can_write.set()

    @property
    def is_open(self) -> bool:
        return not (self._failure or self.transport.is_closing())

    async def ask(self, start: str, headers: Mapping[str, str], body: Body = None) -> Response:
        """Return once the answer's head has come, which may be before the body is all sent."""
        self.response, self._is_awaited = Response(), True
        lines = [f"{start} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        size = headers.get("Content-Length")
        if isinstance(body, bytes) and size is None:
            lines.append(f"Content-Length: {len(body)}")
        elif body is not None and size is None:
            lines.append("Transfer-Encoding: chunked")
        if any(map(_LINE_BREAK.search, lines)):
            raise ValueError("A header holds a line break.")
        if not self.is_open:
            raise self._failure or TransferInterrupted
        head = "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
        self.transport.write(head + body if isinstance(body, bytes) else head)
        if isinstance(body, AsyncIterator):
            self._sending = asyncio.create_task(self._send(body, int(size) if size else None))
        while not self.response.status:
            await self._more()
        return self.response

    async def body(self) -> AsyncIterator[bytes]:
        response = self.response
        is_packed = response.headers.get("content-encoding", "").lower() == "gzip"
        gzip = zlib.decompressobj(16 + zlib.MAX_WBITS) if is_packed else None
        while response.pieces or not response.is_whole:
            if not response.pieces:
                await self._more()
                continue
            piece = response.pieces.popleft()
            if gzip is None:
                yield piece
                continue
            try:  # A little at a time, so that the caller's limit on size holds.
                while not gzip.eof and (piece := gzip.decompress(piece, _PIECE_BYTES)):
                    yield piece
                    piece = gzip.unconsumed_tail
            except zlib.error:
                raise TransferInterrupted from None

    def finish(self) -> bool:
        """End the request. Return whether the connection can take another, or else close it."""
        self._is_awaited = False
        is_sent = self._sending is None and not (
            self.is_open and self.transport.get_write_buffer_size()
        )
        if is_sent and self.is_open and self.response.is_whole and self.response.keeps_alive:
            self.transport.resume_reading()
            return True
        self.close()
        return False

    def close(self, failure: Exception | None = None) -> None:
        if self._failure is None:
            self._failure = failure or TransferInterrupted()
            self.transport.abort()
        if self._sending:
            self._sending.cancel()
        self._has_news.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._is_awaited:
            return self.close()
        try:
            self.response.feed(data)
        except (NotHttp, TransferInterrupted) as failure:
            return self.close(failure)
        if self.response.pieces and not self.response.is_whole:
            self.transport.pause_reading()  # Until the caller has taken them.
        return self._has_news.set()

    def connection_lost(self, error: Exception | None) -> None:
        if not (error or self._failure) and self.response.ends_with_connection:
            self.response.is_whole = True
        self._failure = self._failure or TransferInterrupted(error)
        self.close()

    def pause_writing(self) -> None:
        self._can_write.clear()

    def resume_writing(self) -> None:
        self._can_write.set()

    async def _more(self) -> None:
        if self._failure:
            raise self._failure
        self._has_news.clear()
        if self.is_open:
            self.transport.resume_reading()
        await self._has_news.wait()

    async def _send(self, chunks: AsyncIterator[bytes], left: int | None) -> None:
        """With a stated size, send exactly that, since more would pass for another request."""
        try:
            async for chunk in chunks:
                if left is not None:
                    self.transport.write(chunk[:left])
                    left -= min(left, len(chunk))
                elif chunk:
                    self.transport.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                await self._can_write.wait()
                await asyncio.sleep(0)  # An answer may have come, or the connection ended.
            if left is None:
                self.transport.write(b"0\r\n\r\n")
        except Exception as error:  # Whatever its source raises, the body is not whole.
            return self.close(TransferInterrupted(error))
        self._sending = None
        return self.close() if left else None
