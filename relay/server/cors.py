"""Let web views call every route, as Buzz's desktop app does.

Any origin may: a request is admitted by a login that it signs, never by a cookie.
"""

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

# NIP-11 wants the first three on the document itself, and not only on a preflight.
_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "*, Authorization",  # To a browser, `*` covers all but this.
    "Access-Control-Allow-Methods": "GET, HEAD, POST, PUT, DELETE",
    "Access-Control-Expose-Headers": "*",
    "Access-Control-Max-Age": "3600",
}


@web.middleware
async def preflights(request: web.Request, handler: Handler) -> web.StreamResponse:
    is_preflight = request.method == hdrs.METH_OPTIONS
    return web.Response(status=204) if is_preflight else await handler(request)


async def allow_any_origin(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
