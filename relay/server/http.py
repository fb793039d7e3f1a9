"""JSON responses, and the middleware that turns every failure into one."""

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from buzz_core.errors import InvalidInput
from relay import limits, refusal
from relay.refusal import Refusal

T = TypeVar("T")

_STATUS_BY_PREFIX = {"blocked": 403, "conflict": 409, "error": 500, "rate-limited": 429}


class HttpError(Exception):
    def __init__(self, status: int, error: object, **details: str) -> None:
        self.response = json_response({"error": str(error), **details}, status)


def json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


async def body_of(request: web.Request) -> bytes:
    async with asyncio.timeout(limits.BODY_SECONDS):
        return await request.read()


def decoded(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
        raise InvalidInput(str(problem)) from None


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HttpError as problem:
        return problem.response
    except Refusal as refused:
        return HttpError(_STATUS_BY_PREFIX.get(refused.prefix, 400), refused).response
    except InvalidInput as problem:
        return HttpError(400, refusal.invalid(problem)).response
    except web.HTTPClientError as error:
        return HttpError(error.status, error.text).response
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return HttpError(408, "the request's body did not arrive whole").response
