"""JSON responses, and the middleware that turns every failure into one."""

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from buzz_core.errors import InvalidInput
from relay import limits, refusal
from relay.refusal import Refusal
from relay.server import frames

T = TypeVar("T")

CHUNK_BYTES = 256 * limits.KIB
_STATUS_BY_PREFIX = {"blocked": 403, "conflict": 409, "error": 500, "rate-limited": 429}


class HttpError(Exception):
    def __init__(self, status: int, reason: object, **details: str) -> None:
        self.status, self.reason, self.details = status, str(reason), details


def json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def error_response(status: int, reason: object, **details: str) -> web.Response:
    return json_response({"error": str(reason), **details}, status)


async def body_of(request: web.Request) -> bytes:
    async with asyncio.timeout(limits.BODY_SECONDS):
        return await request.read()


async def next_chunk(request: web.Request, seconds: float) -> bytes:
    async with asyncio.timeout(seconds):
        return await request.content.read(CHUNK_BYTES)


def decoded(body: bytes, shape: type[T]) -> T:
    return frames.decode_json(body or b"{}", shape)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HttpError as error:
        return error_response(error.status, error.reason, **error.details)
    except Refusal as refused:
        return error_response(_STATUS_BY_PREFIX.get(refused.prefix, 400), refused)
    except InvalidInput as problem:
        return error_response(400, refusal.invalid(problem))
    except web.HTTPClientError as error:
        return error_response(error.status, error.text)
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return error_response(408, "the request's body did not arrive whole")
