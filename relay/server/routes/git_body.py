"""The body of a git request, a chunk at a time: unpacked, bounded, and never waited on for long."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from aiohttp import web

from buzz_core.errors import InvalidInput
from relay import limits

CHUNK_BYTES = 256 * 1024


class TooLarge(Exception):
    pass


async def chunks_of(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    is_packed = request.headers.get("Content-Encoding") in ("gzip", "x-gzip")
    unpacker, received, given = zlib.decompressobj(wbits=31), 0, 0
    while True:
        if not (chunk := unpacker.unconsumed_tail):
            chunk = await _next_chunk(request)
            received += len(chunk)
        is_over = not chunk
        try:
            chunk = unpacker.decompress(chunk, CHUNK_BYTES) if is_packed else chunk
        except zlib.error:
            raise InvalidInput("the body is not gzip, as its header says") from None
        if max(received, given := given + len(chunk)) > limit:
            raise TooLarge
        if chunk:
            yield chunk
        elif is_over:
            return


async def discard(request: web.Request, limit: int) -> None:
    """Git reads the reason for a refusal only once it has sent everything."""
    while chunk := await _next_chunk(request):
        if (limit := limit - len(chunk)) < 0:
            raise TooLarge


async def _next_chunk(request: web.Request) -> bytes:
    async with asyncio.timeout(limits.GIT_SILENCE_SECONDS):
        return await request.content.read(CHUNK_BYTES)
