"""The names that this relay answers to.

A signed login names its relay. Trusting the Host header instead would let any relay that a user
visits replay that user's login here.
"""

import socket
from collections.abc import Sequence
from dataclasses import replace

from aiohttp import web

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import media
from relay.server.tls import Tls

_WILDCARDS = ("", "0.0.0.0", "::")


class RelayOrigins:
    def __init__(
        self, hosts: Sequence[str], public: Sequence[RelayAddress], tls: Tls | None = None
    ) -> None:
        self._listening = hosts
        self._tls = tls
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
        host, port = _local_end(request)
        if self._public:
            return self._with_pin(self._public[0], port)
        address = self.named(request.host, request) or RelayAddress(host, port)
        return address.pinned(self._tls.pin) if self._tls and request.secure else address

    def for_invites(self, request: web.Request) -> RelayAddress:
        """The address for an invite: the operator asks on localhost, but others will use it."""
        address = self.for_links(request)
        is_only_local = address.is_localhost and not self._public
        return self.external_address(address.port) if self._tls and is_only_local else address

    def external_address(self, port: int) -> RelayAddress:
        """The likeliest address by which another machine reaches this relay."""
        hosts = (socket.gethostname().lower() if x in _WILDCARDS else x for x in self._listening)
        names = [RelayAddress(host, port) for host in hosts]
        names.sort(key=lambda name: name.is_localhost)
        return self._with_pin([*self._public, *names][0], port)

    def check_attachments(self, event: Event, request: web.Request) -> None:
        for origin in (x for each in media.attachments_of(event) for x in each.origins):
            # A draft or an edit may hold a link from before the relay had TLS.
            spellings = {replace(origin.canonical, secure=each) for each in (True, False)}
            if not spellings & self._ours(request):
                raise InvalidInput("imeta url must be a local /media/ path")

    def _ours(self, request: web.Request) -> set[RelayAddress]:
        local_host, port = _local_end(request)
        direct = [RelayAddress(host, port, request.secure) for host in (local_host, *self._hosts)]
        public = (self._with_pin(address, port) for address in self._public)
        return {address.canonical for address in (*direct, *public)}

    def _with_pin(self, name: RelayAddress, port: int) -> RelayAddress:
        return self._tls.reached_at(name, port) if self._tls else name


def _local_end(request: web.Request) -> tuple[str, int]:
    host, port, *_ = request.get_extra_info("sockname") or ("", 0)
    return host, port
