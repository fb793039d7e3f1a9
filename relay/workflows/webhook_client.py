"""Make a workflow's call, without letting it into the relay's own network."""

import asyncio
import ipaddress
import socket
from dataclasses import dataclass

import aiohttp
from aiohttp import AddrInfoType

from buzz_core.errors import Refused
from buzz_core.protocol.workflows import Value
from buzz_core.workflows.calls import WebhookCall
from relay import limits
from relay.workflows.redaction import redacted

LOOP_HEADER = "x-buzz-workflow"
"""Sent with every call. A relay's hooks refuse it, so workflows cannot call each other for ever."""

_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")
_UNICAST = ipaddress.ip_network("2000::/3")


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        if inner or address in _TRANSLATED:
            return is_public(str(inner or ipaddress.IPv4Address(address.packed[-4:])))
        return address in _UNICAST and address.is_global
    return address.is_global and not address.is_multicast


@dataclass(frozen=True)
class WebhookClient:
    allows_private: bool = False
    allows_redirects: bool = False

    async def send(self, call: WebhookCall, seconds: int) -> dict[str, Value] | str:
        """Return the output, or why there is none. A reason never repeats the URL."""
        seconds = min(seconds, limits.CALL_SECONDS)
        try:
            return await self._exchange(call, seconds)
        except Refused as refused:
            return str(refused)
        except TimeoutError:
            most = ", the most that a call may take" if seconds == limits.CALL_SECONDS else ""
            return f"the webhook did not answer in {seconds} seconds{most}"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return f"the webhook could not be reached ({type(error).__name__}); check its URL"

    async def _exchange(self, call: WebhookCall, seconds: int) -> dict[str, Value]:
        connector = aiohttp.TCPConnector(socket_factory=self._socket, happy_eyeballs_delay=None)
        async with (
            aiohttp.ClientSession(connector=connector) as http,
            http.request(
                call.method,
                call.url,
                headers=call.headers | {LOOP_HEADER: "1"},
                data=call.body.encode() or None,
                allow_redirects=self.allows_redirects and not call.secrets,
                timeout=aiohttp.ClientTimeout(seconds),
            ) as response,
        ):
            if response.status in (301, 302, 303, 307, 308):
                if call.secrets:  # They would go on to a host that the author did not name.
                    raise Refused("the webhook redirects, and secrets do not follow; fix its URL")
                raise Refused("the webhook redirects; that needs --allow-webhook-redirects")
            body = b""
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > limits.CALL_BYTES:
                    raise Refused("the webhook's answer is over 1 MiB")
        if call.secrets:
            body = await asyncio.to_thread(redacted, body, call.secrets)
        return {"status": response.status, "body": body.decode(errors="replace")}

    def _socket(self, target: AddrInfoType) -> socket.socket:
        """This sees the very address to be dialled, whatever name or redirect led to it."""
        family, type_, protocol, _, address = target
        if not (self.allows_private or is_public(str(address[0]))):
            raise Refused("the webhook's address is private; that needs --allow-private-webhooks")
        return socket.socket(family, type_, protocol)
