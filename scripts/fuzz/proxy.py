"""A request to a sandbox's proxy, up to the bytes that would be sent on."""

import re

from buzz_agents.sandbox import proxy
from buzz_agents.sandbox.hosts import Address

_OUTER_PROXY = "http://ada:secret@proxy.example:3128"
_ALLOWED = (Address("*.example.org"), Address("localhost", 8000))
_ONE_HEAD = re.compile(rb"(?:[^\r\n\0]+\r\n)+\r\n")

SEEDS = (
    b"CONNECT example.org:443 HTTP/1.1\r\nHost: example.org:443",
    b"CONNECT [::1]:8000 HTTP/1.0",
    b"POST http://a:b@www.Example.org./a?b#c HTTP/1.1\r\nProxy-Connection: x\r\nContent-Length: 1",
    b"GET http://127.0.0.1:8000 HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket",
)


def check(data: bytes) -> None:
    head = (data + b"\r\n\r\n").partition(b"\r\n\r\n")[0] + b"\r\n"
    try:
        address, request = proxy._parse(head)
    except proxy._Refusal:
        return
    address.host.encode("idna")  # As a lookup does.
    for pattern in _ALLOWED:
        pattern.covers(address)
    assert Address.parse(address.authority) == address, "an outer proxy would be given another host"
    if request:
        for sent in (request, proxy._for_outer_proxy(request, address, _OUTER_PROXY)):
            assert _ONE_HEAD.fullmatch(sent), "a server could find another end of the head"
