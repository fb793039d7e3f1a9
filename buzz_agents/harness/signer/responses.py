"""Reading a sandbox's requests, and writing the answers."""

from typing import TypeVar

import msgspec
from aiohttp import web

from buzz_core import json_text
from buzz_core.client.signer_link import SignerFailure
from buzz_core.client.transport.http import StreamedResponse
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import one_line

T = TypeVar("T")

MAX_BODY_BYTES = 2**20
"""Of a request that is not streamed. A relay takes no more."""


async def body_of(request: web.Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except web.HTTPRequestEntityTooLarge:
        raise InvalidInput("That is over 1 MiB. Shorten it, or attach it as a file.") from None
    except json_text.ERRORS as error:
        problem = one_line(str(error), 200)
        raise InvalidInput(f"The signer cannot take that request ({problem}).") from None


def as_json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(status=status, body=body, content_type="application/json")


def failure(request: web.Request, error: BuzzError) -> web.Response:
    """Never a 401, at which git would ask for a password."""
    if request.path.startswith("/git/") and "/kept/" not in request.path:
        return web.Response(status=403, text=f"{error}\n")  # Git prints plain text.
    return as_json(SignerFailure.of(error), 403)


async def passed_on(
    request: web.Request, answer: StreamedResponse, status: int
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers={"Content-Type": answer.content_type})
    await response.prepare(request)
    try:
        async for chunk in answer.chunks:
            await response.write(chunk)
    except BaseException:
        if request.transport:  # It is too late for an error, and half must not pass for the whole.
            request.transport.abort()
        raise
    return response
