"""Send the operator's requests to a relay, signed with the relay's own key.

A running relay must act on a change at once, so the request goes over its port. For one that is not
running, the same server is started for a moment.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from buzz_core.errors import InvalidInput, Refused, Unreachable
from buzz_core.local import pins
from buzz_core.nostr import Event, Keys, Template, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import Role
from relay.folder import DataFolder
from relay.server.app import RelayServer
from relay.server.tls import Tls

_TIMEOUT = aiohttp.ClientTimeout(30)


@dataclass(frozen=True)
class RelayControl:
    address: RelayAddress
    keys: Keys
    is_running: bool
    tls: Tls | None

    def reached_at(self, name: RelayAddress) -> RelayAddress:
        """Return an address as a link needs it: with the pin, if the relay does its own TLS."""
        return self.tls.reached_at(name, self.address.port) if self.tls else name

    async def call(self, method: str, path: str, payload: object = None) -> Any:
        body = b"" if payload is None else msgspec.json.encode(payload)
        url, pin = self.address.http + path, self.address.pin
        headers = {"Authorization": nip98.authorization(self.keys, method, url, body)}
        trust = pins.ssl_context(pin) if pin else True
        try:
            async with aiohttp.request(
                method, url, data=body, headers=headers, ssl=trust, timeout=_TIMEOUT
            ) as reply:
                answer = await reply.json()
        except (aiohttp.ClientError, TimeoutError):
            raise Unreachable(
                f"The relay at {self.address.http} does not answer. Check its log."
            ) from None
        if reply.status != 200:
            raise Refused(f"The relay refused: {answer['error'].removeprefix('invalid: ')}.")
        return answer

    async def publish(self, template: Template) -> None:
        await self.call("POST", "/events", template.sign(self.keys))

    async def roster(self) -> dict[str, Role]:
        records = await self.call("POST", "/query", [roster.current().to_wire()])
        if not records:
            raise InvalidInput("This relay is open to any key. Close it first, with --owner KEY.")
        return roster.parse(msgspec.convert(records[0], Event))


@asynccontextmanager
async def control(folder: DataFolder) -> AsyncIterator[RelayControl]:
    async with AsyncExitStack() as stack:
        running = folder.require().instance.running()
        if running and not running.url:
            raise Unreachable("The relay is starting, or busy with another command. Try again.")
        if running:
            address = RelayAddress.parse(running.url)
        else:
            stack.enter_context(folder.claim())
            community = await stack.enter_async_context(folder.community())
            server = RelayServer(
                community, folder, ["127.0.0.1"], runs_workflows=False, own_account_only=True
            )
            address = await stack.enter_async_context(server.listening(0))
        yield RelayControl(
            address, folder.keys(), running is not None, Tls.last_used_in(folder.path)
        )
