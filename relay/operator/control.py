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
from buzz_core.nostr import Event, Filter, Keys, Template, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import Role
from relay.folder import DataFolder
from relay.server.app import RelayServer
from relay.server.tls import Tls

_TIMEOUT = aiohttp.ClientTimeout(30)


@dataclass(frozen=True)
class RelayControl:
    folder: DataFolder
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

    async def query(self, wanted: Filter) -> list[Event]:
        return msgspec.convert(await self.call("POST", "/query", [wanted.to_wire()]), list[Event])

    async def roster(self) -> dict[str, Role]:
        if not (records := await self.query(roster.current())):
            raise InvalidInput("This relay is open to any key. Close it first, with --owner KEY.")
        return roster.parse(records[0])


@asynccontextmanager
async def control(folder: DataFolder) -> AsyncIterator[RelayControl]:
    async with AsyncExitStack() as stack:
        running = folder.require().process_lock.running()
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
        tls = Tls.last_used_in(folder.path)
        yield RelayControl(folder, address, folder.keys(), running is not None, tls)
