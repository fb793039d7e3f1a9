"""The names that this relay answers to.

A signed login names its relay. Trusting the Host header instead would let any relay that a user
visits replay that user's login here.
"""

import socket
from collections.abc import Sequence

from aiohttp import web

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import media


class Origins:
    def __init__(self, hosts: Sequence[str], public: Sequence[RelayAddress]) -> None:
        self._hosts = {*map(str.lower, hosts), socket.gethostname().lower(), "localhost"}
        self._public = public

    def check(self, signed_for: RelayAddress, request: web.Request) -> None:
        if signed_for.canonical not in self._ours(request):
            raise InvalidInput(
                f"signed for {signed_for}, a name that this relay does not answer to; "
                "its operator can add it with --public-url"
            )

    def named(self, authority: str, request: web.Request) -> RelayAddress | None:
        """Return our address with this `host[:port]`, if it is one of ours."""
        try:
            spellings = [RelayAddress.parse(f"{scheme}://{authority}") for scheme in ("wss", "ws")]
        except InvalidInput:
            return None
        return next((each for each in spellings if each.canonical in self._ours(request)), None)

    def for_links(self, request: web.Request) -> RelayAddress:
        """The address to put in a link that other members will follow."""
        if self._public:
            return self._public[0]
        return self.named(request.host, request) or RelayAddress(*_local_end(request))

    def check_attachments(self, event: Event, request: web.Request) -> None:
        for attachment in media.attachments_of(event):
            if attachment.origin and attachment.origin.canonical not in self._ours(request):
                raise InvalidInput("imeta url must be a local /media/ path")

    def _ours(self, request: web.Request) -> set[RelayAddress]:
        local_host, port = _local_end(request)
        direct = (RelayAddress(host, port) for host in (local_host, *self._hosts))
        return {address.canonical for address in (*direct, *self._public)}


def _local_end(request: web.Request) -> tuple[str, int]:
    host, port, *_ = request.get_extra_info("sockname") or ("", 0)
    return host, port
