"""The relay's HTTP routes. Every event that comes back is verified."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

import aiohttp
import msgspec

from buzz_core.client import failures
from buzz_core.client.identity import Identity
from buzz_core.errors import BuzzError, Conflict, InvalidInput
from buzz_core.nostr import Event, Filter, Template, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import roster
from buzz_core.protocol.relay_info import RelayInfo

T = TypeVar("T")

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)


class Receipt(msgspec.Struct, frozen=True):
    event_id: str
    accepted: bool
    message: str = ""


class _Error(msgspec.Struct):
    error: str


class Bridge:
    def __init__(self, relay: RelayAddress, identity: Identity) -> None:
        self.relay = relay
        self.identity = identity
        self._http = aiohttp.ClientSession(timeout=_TIMEOUT)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def info(self) -> RelayInfo:
        return await self._request("GET", "/", RelayInfo, {"Accept": "application/nostr+json"})

    async def publish(self, template: Template) -> Receipt:
        receipt = await self._post("/events", self.identity.sign(template).to_json(), Receipt)
        if not receipt.accepted:
            raise failures.refused(receipt.message)
        return receipt

    async def query(self, *filters: Filter) -> list[Event]:
        body = msgspec.json.encode([wanted.to_wire() for wanted in filters])
        return authentic(await self._post("/query", body, list[msgspec.Raw]))

    async def query_all(self, wanted: Filter) -> list[Event]:
        """Follow the cursor to the end. Only an empty page is the end; a short one is not."""
        found: dict[str, Event] = {}
        while page := [event for event in await self.query(wanted) if event.id not in found]:
            found |= {event.id: event for event in page}
            wanted = wanted.older_than(page[-1])
        return list(found.values())

    async def claim_invite(self, code: str) -> None:
        await self._post(roster.CLAIM_PATH, msgspec.json.encode(roster.Claim(code)), dict)

    async def _post(self, path: str, body: bytes, shape: type[T]) -> T:
        return await failures.patiently(partial(self._post_once, path, body, shape))

    async def _post_once(self, path: str, body: bytes, shape: type[T]) -> T:
        login = nip98.authorization(self.identity.keys, "POST", self.relay.http + path, body)
        headers = {"Authorization": login, "Content-Type": "application/json"}
        if self.identity.attestation:
            headers["x-auth-tag"] = self.identity.attestation.to_json()
        return await self._request("POST", path, shape, headers, body)

    async def _request(
        self, method: str, path: str, shape: type[T], headers: dict[str, str], body: bytes = b""
    ) -> T:
        try:
            async with self._http.request(
                method, self.relay.http + path, headers=headers, data=body or None
            ) as response:
                answer = await response.read()
        except aiohttp.ClientResponseError:
            raise failures.not_a_relay(self.relay) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failures.unreachable(self.relay, error) from None
        try:
            if response.status == 200:
                return msgspec.json.decode(answer, type=shape)
            raise self._refusal(response.status, msgspec.json.decode(answer, type=_Error).error)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise failures.not_a_relay(self.relay, response.status) from None

    def _refusal(self, status: int, reason: str) -> BuzzError:
        if status in (401, 403):
            return failures.not_admitted(self.relay, self.identity, reason)
        error = failures.refused(reason)
        return Conflict(str(error)) if status == 409 else error


def authentic(candidates: Iterable[msgspec.Raw]) -> list[Event]:
    """Decode events, dropping any that are malformed or forged."""
    events = []
    for candidate in candidates:
        with suppress(InvalidInput):
            if (event := Event.from_json(candidate)).is_authentic():
                events.append(event)
    return events
