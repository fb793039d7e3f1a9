"""The names that this relay answers to.

A signed login names its relay. Trusting the Host header instead would let any relay that a user
visits replay that user's login here.
"""

import socket
from collections.abc import Iterable

from aiohttp import web

from buzz_core.errors import InvalidInput
from buzz_core.nostr.address import RelayAddress


class Origins:
    def __init__(self, host: str, public: Iterable[RelayAddress]) -> None:
        self._hosts = {host.lower(), socket.gethostname().lower(), "localhost"}
        self._public = {address.canonical for address in public}

    def check(self, signed_for: RelayAddress, request: web.Request) -> None:
        local_host, port, *_ = request.get_extra_info("sockname") or ("", 0)
        ours = {RelayAddress(host, port).canonical for host in (local_host, *self._hosts)}
        if signed_for.canonical not in ours | self._public:
            raise InvalidInput(
                f"signed for {signed_for}, a name that this relay does not answer to; "
                "its operator can add it with --public-url"
            )
