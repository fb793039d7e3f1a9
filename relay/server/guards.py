"""Middleware that refuses plain traffic and other accounts, before any login."""

import asyncio
import socket
from contextlib import suppress
from urllib.parse import urlsplit
from weakref import WeakSet

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from relay import refusal
from relay.server.http import error_response
from relay.server.peer_account import PeerAccounts, end_of

_NEEDS_TLS = (
    "this relay now takes only TLS. Ask its owner for a new invite link, and open that with "
    "the latest buzz-tui. Your drafts, unsent messages and agents are kept"
)
_GIT_NEEDS_TLS = (
    "this relay now takes only TLS. Open a new invite link with the latest buzz-tui, "
    "and then run `buzz repos connect` in this clone"
)
_HOW_TO_SHARE = "To serve others, start it with --owner KEY or --open"
_PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")
_DESKTOP_APP_HOST = "tauri.localhost"


@web.middleware
async def tls_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Plain traffic may come only to localhost, as from a tunnel or a proxy on this machine."""
    local = request.get_extra_info("sockname")
    if request.secure or (local and str(end_of(local)[0]) in ("127.0.0.1", "::1")):
        return await handler(request)
    return _refuse(request, _GIT_NEEDS_TLS if _is_git(request) else _NEEDS_TLS)


def own_account_only() -> Middleware:
    accounts = PeerAccounts()
    checked: WeakSet[asyncio.Task[None]] = WeakSet()  # A connection has one task.

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.task not in checked:
            ends = [request.get_extra_info(name) for name in ("peername", "sockname")]
            if not (all(ends) and await accounts.is_ours(*map(end_of, ends))):
                why = "serves only the account that started it, and cannot see that this is yours"
                return _refuse(request, f"this relay {why}. {_HOW_TO_SHARE}")
            checked.add(request.task)
        # These programs run as the same account, but on behalf of others.
        if any(name in request.headers for name in _PROXY_HEADERS) or not _is_local(request.host):
            why = "serves only its own machine, and this came by a proxy or under another name"
            return _refuse(request, f"this relay {why}. {_HOW_TO_SHARE}")
        if _is_from_a_web_page(request):
            return _refuse(request, f"this relay serves no web page. {_HOW_TO_SHARE}")
        return await handler(request)

    return guard


def _is_local(authority: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(f"//{authority}").hostname or ""
        return (
            host in ("localhost", socket.gethostname().lower()) or end_of((host, 0))[0].is_loopback
        )
    return False


def _is_from_a_web_page(request: web.Request) -> bool:
    """Some socket libraries send the relay's own origin, and a desktop app one of its own."""
    origin = request.headers.get("Origin", "").lower()
    scheme, _, authority = origin.partition("://")
    is_web = scheme in ("http", "https", "file", "null")
    return is_web and authority not in (request.host.lower(), _DESKTOP_APP_HOST)


def _is_git(request: web.Request) -> bool:
    return request.path.startswith("/git/")


def _refuse(request: web.Request, why: str) -> web.Response:
    reason = str(refusal.restricted(why))
    if _is_git(request):  # Git shows only plain text.
        response = web.Response(status=403, text=f"{reason}\n")
    else:
        response = error_response(403, reason)
    response.force_close()
    return response
