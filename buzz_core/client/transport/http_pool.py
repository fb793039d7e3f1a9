"""Connections to one HTTP server: made through any proxy and TLS, and kept for the next request.

aiohttp's client would do, but importing it takes longer than all the rest of a `buzz` command.
"""

import asyncio
import functools
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import quote

import aiohappyeyeballs

from buzz_core import __version__
from buzz_core.client.transport.http_link import Body, HttpLink, NotHttp, TransferInterrupted
from buzz_core.local import pins
from buzz_core.local.proxy import Proxy, host_and_port
from buzz_core.nostr.address import RelayAddress

_CONNECT_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305
_IDLE_SECONDS = 15
_MAX_CONNECTIONS = 100
_HEADERS = {"User-Agent": f"buzz-tui/{__version__}", "Accept": "*/*", "Accept-Encoding": "gzip"}

_Route = tuple[RelayAddress, Proxy | None]


class NotConnected(Exception):
    """Nothing was sent. Its `__cause__` says why."""


class TunnelRefused(Exception):
    def __init__(self, proxy: Proxy, status: int) -> None:
        self.proxy, self.status = proxy, status


class HttpPool:
    def __init__(self) -> None:
        self._idle: dict[HttpLink, tuple[_Route, asyncio.TimerHandle]] = {}
        self._busy: set[HttpLink] = set()
        self._room = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._is_closed = False

    @asynccontextmanager
    async def request(
        self, route: _Route, method: str, path: str, headers: dict[str, str], body: Body
    ) -> AsyncIterator[HttpLink]:
        """Yield the connection once the answer's head has come. No redirect is followed."""
        server, proxy = route
        host, target = _in_ascii(server).authority, quote(path, safe="%/?&=:@!$'()*+,;")
        usual = {"Host": host, **_HEADERS}
        if body is not None:
            usual["Content-Type"] = "application/octet-stream"
        if proxy and not server.secure:  # With no tunnel, the proxy reads this request.
            usual, target = usual | proxy.headers, f"http://{host}{target}"
        async with self._room:
            while True:
                kept = self._take(route)
                self._busy.add(link := kept or await _connect(server, proxy))
                try:
                    try:
                        await link.ask(f"{method} {target}", usual | headers, body)
                    except TransferInterrupted:
                        if kept and method == "GET" and not link.response.has_begun:
                            continue  # The server closed it as we took it.
                        raise
                    yield link
                    return
                finally:
                    self._put_back(link, route)

    async def close(self) -> None:
        self._is_closed = True
        for link in [*self._idle, *self._busy]:
            self._drop(link)
        await asyncio.sleep(0)  # The sockets close in the loop's next round.

    def _take(self, route: _Route) -> HttpLink | None:
        for link, (its_route, timer) in reversed(self._idle.items()):
            if its_route == route and link.is_open:
                timer.cancel()
                del self._idle[link]
                return link
        return None

    def _put_back(self, link: HttpLink, route: _Route) -> None:
        self._busy.remove(link)
        if link.finish() and not self._is_closed:
            timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._drop, link)
            self._idle[link] = route, timer
        else:
            link.close()

    def _drop(self, link: HttpLink) -> None:
        if kept := self._idle.pop(link, None):
            kept[1].cancel()
        link.close()


async def _connect(server: RelayAddress, proxy: Proxy | None) -> HttpLink:
    loop, link = asyncio.get_running_loop(), HttpLink()
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            connected = await aiohappyeyeballs.start_connection(
                await _addresses_of(proxy.address if proxy else server),
                happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
            )
            await loop.create_connection(lambda: link, sock=connected)
            try:
                if server.secure:
                    await _secure(link, _in_ascii(server), proxy)
            except BaseException:
                link.close()
                raise
    except (OSError, NotHttp, TransferInterrupted) as error:
        raise NotConnected from error
    return link


async def _secure(link: HttpLink, server: RelayAddress, proxy: Proxy | None) -> None:
    if proxy:
        place = host_and_port(server)
        headers = {"Host": place, "User-Agent": _HEADERS["User-Agent"], **proxy.headers}
        if (status := (await link.ask(f"CONNECT {place}", headers)).status) != 200:
            raise TunnelRefused(proxy, status)
    if not link.is_open:
        raise TransferInterrupted
    context = pins.ssl_context(server.pin) if server.pin else _trusting_the_system()
    secured = await asyncio.get_running_loop().start_tls(
        link.transport, link, context, server_hostname=server.host.rstrip(".")
    )
    if secured is None:  # It was closed as the handshake ended.
        raise TransferInterrupted
    link.transport = secured


@functools.cache
def _trusting_the_system() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _addresses_of(server: RelayAddress) -> list[aiohappyeyeballs.AddrInfoType]:
    place, kind = (_in_ascii(server).host.encode(), server.port), socket.SOCK_STREAM
    try:  # An IP address needs no thread.
        return [*socket.getaddrinfo(*place, type=kind, flags=socket.AI_NUMERICHOST)]
    except socket.gaierror:
        return [*await asyncio.get_running_loop().getaddrinfo(*place, type=kind)]


def _in_ascii(server: RelayAddress) -> RelayAddress:
    if server.host.isascii():
        return server
    try:
        return replace(server, host=server.host.encode("idna").decode())
    except UnicodeError:
        raise NotConnected from socket.gaierror(socket.EAI_NONAME, "no such host")
