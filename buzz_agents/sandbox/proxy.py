"""A sandbox's way to the network: an HTTP proxy, and the host's ports that it may reach."""

import asyncio
import base64
import ipaddress
import re
import socket
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from buzz_agents.sandbox.connections import ConnectionServer, join
from buzz_agents.sandbox.hosts import Address
from buzz_core.text import one_line

_MAX_HEAD_BYTES = 2**16
_HEAD_SECONDS = _CONNECT_SECONDS = 30
# A server may take a lone CR or LF for a line's end, and read what follows as another request.
_HEADER = rb"[!-9;-~]+:[^\r\n\0]*\r\n"
_REQUEST = re.compile(rb"([A-Z-]{1,20}) ([!-~]+) (HTTP/1\.[01])\r\n((?:%b)*)" % _HEADER)
_FOR_THE_PROXY = re.compile(rb"(?im)^(?:proxy-[\w-]+|connection|keep-alive):.*\n")
_UPGRADE = re.compile(rb"(?im)^upgrade:")


class _Refusal(Exception):
    def __init__(self, status: str, text: str) -> None:
        body = f"{text}\n".encode(errors="replace")
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n"
        self.response = f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
        self.response += body


class Proxy:
    def __init__(
        self, is_open: Callable[[Address], bool], refusal: Callable[[Address], Awaitable[str]]
    ) -> None:
        """What is not open is put to `refusal`, which may wait, and returns "" to allow it."""
        self._is_open = is_open
        self._refusal = refusal
        self._listeners: dict[Address | None, asyncio.Task[None]] = {}
        self._connections = ConnectionServer()
        self._addresses: WeakKeyDictionary[asyncio.Task[Any], Address] = WeakKeyDictionary()

    def serve(self, listener: socket.socket, local: Address | None = None) -> None:
        """With `local`, pass every connection on to that port of the host, and speak no HTTP."""
        handle = partial(self._forward, local) if local else self._answer
        self._listeners[local] = self._connections.serve(listener, handle)

    def forwards(self, local: Address) -> bool:
        return local in self._listeners

    def cut(self, is_allowed: Callable[[Address], bool]) -> None:
        """End the connections and the forwarding that are no longer allowed."""
        for local in [x for x in self._listeners if x and not is_allowed(x)]:
            self._listeners.pop(local).cancel()
        for task, address in self._addresses.items():
            if not is_allowed(address):
                task.cancel()

    async def close(self) -> None:
        tasks = [*self._listeners.values(), *self._connections.open]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _forward(self, local: Address, client: socket.socket) -> None:
        if self._is_open(local) or not await _while_connected(client, self._refusal(local)):
            with await _connect(local, may_be_local=True) as server:
                await self._join(client, server, local)

    async def _answer(self, client: socket.socket) -> None:
        send = partial(asyncio.get_running_loop().sock_sendall, client)
        try:
            head, early = await _read_head(client)
            address, request = _parse(head)
            outer = None if address.is_local else _outer_proxy(address)
            # Many proxies tunnel only to port 443.
            is_passed_on = bool(outer and request) and not _UPGRADE.search(request)
            server = await self._open(client, address, outer, tunnels=not is_passed_on)
            if outer and is_passed_on:
                request = _for_outer_proxy(request, address, outer)
        except _Refusal as refusal:
            await send(refusal.response)
            return
        with server:
            if not request:
                await send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await asyncio.get_running_loop().sock_sendall(server, request + early)
            await self._join(client, server, address)

    async def _open(
        self, client: socket.socket, address: Address, outer: str | None, *, tunnels: bool
    ) -> socket.socket:
        """No name is looked up before it is allowed, since a lookup can carry data out."""
        is_open = self._is_open(address)
        if not is_open and (why := await _while_connected(client, self._refusal(address))):
            raise _Refusal("403 Blocked by the sandbox", why)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if outer:
                    server = await _connect(_address_of(outer), may_be_local=True)
                    return await _tunnel(server, outer, address) if tunnels else server
                return await _connect(address, may_be_local=is_open or address.is_local)
        except OSError as error:
            cause = error.strerror or str(error) or "no answer"
            raise _Refusal("502 Bad Gateway", f"Cannot reach {address}: {cause}.") from None

    async def _join(self, client: socket.socket, server: socket.socket, address: Address) -> None:
        if task := asyncio.current_task():
            self._addresses[task] = address
        await join(client, server)


def _parse(head: bytes) -> tuple[Address, bytes]:
    """Return where it goes, and what to send there first. That is nothing for a tunnel."""
    if found := _REQUEST.fullmatch(head):
        method, target, version, headers = found.groups()
        address = Address.parse(target.decode())
        if address and address.port and "*" not in address.host:
            if method == b"CONNECT":
                return address, b""
            if url := re.fullmatch(rb"(?i)http://[^/?#]+/?(.*)", target):
                # One request for each connection, since the next could be for another host.
                ending = b"Upgrade" if _UPGRADE.search(headers) else b"close"
                headers = _FOR_THE_PROXY.sub(b"", headers) + b"Connection: %s\r\n\r\n" % ending
                return address, b"%s /%s %s\r\n%s" % (method, url[1], version, headers)
    raise _Refusal("400 Bad Request", "This proxy takes CONNECT HOST:PORT, or a whole http:// URL.")


async def _read_head(source: socket.socket) -> tuple[bytes, bytes]:
    """Return the lines before the empty one, and what came after it."""
    data = b""
    async with asyncio.timeout(_HEAD_SECONDS):
        while (end := data.find(b"\r\n\r\n")) < 0:
            if len(data) > _MAX_HEAD_BYTES:
                raise _Refusal(
                    "431 Request Header Fields Too Large", "Send under 64 KB of headers."
                )
            if not (more := await asyncio.get_running_loop().sock_recv(source, _MAX_HEAD_BYTES)):
                raise ConnectionResetError
            data += more
    return data[: end + 2], data[end + 4 :]


async def _while_connected(client: socket.socket, deciding: Awaitable[str]) -> str:
    """Stop waiting if the program gives up."""
    loop, decision = asyncio.get_running_loop(), asyncio.ensure_future(deciding)
    has_left = loop.create_future()

    def look() -> None:
        loop.remove_reader(client)
        with suppress(OSError):
            if client.recv(1, socket.MSG_PEEK):
                return
        has_left.set_result(None)

    loop.add_reader(client, look)
    try:
        await asyncio.wait([decision, has_left], return_when=asyncio.FIRST_COMPLETED)
        if not decision.done():
            raise ConnectionResetError
        return decision.result()
    finally:
        loop.remove_reader(client)
        decision.cancel()


async def _connect(address: Address, *, may_be_local: bool) -> socket.socket:
    """Whoever owns an allowed name must not be able to point it at this machine."""
    loop = asyncio.get_running_loop()
    failure = OSError("its name leads to this machine, or to a link-local address")
    found = await loop.getaddrinfo(*address, type=socket.SOCK_STREAM)
    for number, (family, _, _, _, place) in enumerate(found, 1):
        if not (may_be_local or place[0] == address.host) and _is_this_machine(str(place[0])):
            continue
        server = socket.socket(family)
        try:
            server.setblocking(False)
            async with asyncio.timeout(3 if number < len(found) else None):
                await loop.sock_connect(server, place)
            return server
        except BaseException as error:
            server.close()
            if not isinstance(error, OSError):
                raise
            failure = error
    raise failure


def _is_this_machine(text: str) -> bool:
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified or address.is_link_local


def _outer_proxy(address: Address) -> str | None:
    """Return the owner's own proxy for this address."""
    proxies = urllib.request.getproxies_environment()
    if urllib.request.proxy_bypass_environment(str(address), proxies):  # type: ignore[attr-defined]
        return None
    url = proxies.get("http" if address.port == 80 else "https")
    return url if not url or "://" in url else f"http://{url}"


def _address_of(proxy: str) -> Address:
    if not proxy.lower().startswith("http://") or (address := Address.parse(proxy)) is None:
        raise OSError("the harness's HTTPS_PROXY or HTTP_PROXY is not an http:// URL")
    return address


def _login_for(proxy: str) -> bytes:
    parts = urlsplit(proxy)
    login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
    return b"Proxy-Authorization: Basic %s\r\n" % login if parts.username else b""


def _for_outer_proxy(request: bytes, address: Address, proxy: str) -> bytes:
    method, _, rest = request.partition(b" ")
    return b"%s http://%s%s%s\r\n" % (
        method,
        address.authority.encode(),
        rest[:-2],
        _login_for(proxy),
    )


async def _tunnel(server: socket.socket, proxy: str, address: Address) -> socket.socket:
    try:
        place = address.authority.encode()
        request = b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n" % (place, place, _login_for(proxy))
        await asyncio.get_running_loop().sock_sendall(server, request)
        status = (await _read_head(server))[0].partition(b"\r\n")[0].decode(errors="replace")
        if status.split()[1:2] != ["200"]:
            raise OSError(f"its owner's proxy answered {one_line(status, 80)}")
    except BaseException:
        server.close()
        raise
    return server
