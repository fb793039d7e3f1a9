"""The relay's HTTP routes. Every event that comes back is verified."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Self, TypeVar

import msgspec

from buzz_core.client import failures
from buzz_core.client.identity import Identity
from buzz_core.errors import (
    BuzzError,
    Conflict,
    InvalidInput,
    NotFound,
    Refused,
    Unreachable,
    Unsupported,
)
from buzz_core.nostr import Event, Filter, Template, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import media, messages, roster
from buzz_core.protocol.relay_info import RelayInfo

if TYPE_CHECKING:
    import aiohttp

T = TypeVar("T")

_SILENCE_SECONDS = 30
_TRANSFER_SECONDS = 3600
_READ_PAUSES = (0, 0.1)
_RESEND_PAUSES = (0, 0.25, 0.5, 1, 2)
_NO_INVITES = "This relay has no invites. Its operator admits people by their public key."
_NO_FILES = "This relay stores no files. Share a link to the file instead."
_LACKS = {
    roster.INVITES_PATH: _NO_INVITES,
    roster.CLAIM_PATH: _NO_INVITES,
    "/upload": _NO_FILES,
    "/media/upload": _NO_FILES,
}


class Receipt(msgspec.Struct, frozen=True):
    event_id: str
    accepted: bool
    message: str = ""

    @property
    def is_repeat(self) -> bool:
        """The relay had it already, and so gives no command's result."""
        return self.message.startswith("duplicate:")


class _Error(msgspec.Struct):
    error: str


class Bridge:
    def __init__(self, relay: RelayAddress, identity: Identity) -> None:
        self.relay = relay
        self.identity = identity
        self._http: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._http:
            await self._http.close()

    async def info(self) -> RelayInfo:
        accept = {"Accept": "application/nostr+json"}
        return await _read(partial(self._request, "GET", "/", RelayInfo, accept))

    async def publish(self, event: Template | Event, *, may_exist: bool = False) -> Receipt:
        event = self.identity.sign(event) if isinstance(event, Template) else event
        try:
            receipt = await self._post("/events", event.to_json(), Receipt)
        except failures.CutOff:
            receipt = await self._resend(event)
        if not (receipt.accepted or (may_exist and receipt.is_repeat)):
            raise failures.refused(receipt.message)
        return receipt

    async def query(self, *filters: Filter) -> list[Event]:
        body = msgspec.json.encode([wanted.to_wire() for wanted in filters])
        return authentic(await _read(partial(self._post, "/query", body, list[msgspec.Raw])))

    async def query_all(self, wanted: Filter) -> list[Event]:
        """Follow the cursor to the end. Only an empty page is the end; a short one is not."""
        found: dict[str, Event] = {}
        while page := [event for event in await self.query(wanted) if event.id not in found]:
            found |= {event.id: event for event in page}
            wanted = wanted.older_than(page[-1])
        return list(found.values())

    async def invite(self, terms: roster.InviteTerms) -> str:
        """Make an invite, and return its link."""
        return (
            await self._post(roster.INVITES_PATH, msgspec.json.encode(terms), roster.Invite)
        ).url

    async def claim_invite(self, code: str) -> None:
        await self._post(roster.CLAIM_PATH, msgspec.json.encode(roster.Claim(code)), dict)

    async def upload(
        self, sha256: str, size: int, chunks: Callable[[], AsyncIterator[bytes]]
    ) -> media.Descriptor:
        async def put(path: str) -> media.Descriptor:
            headers = self._media_login("upload", sha256)
            headers |= {"X-SHA-256": sha256, "Content-Length": str(size)}
            return await self._request("PUT", path, media.Descriptor, headers, chunks())

        try:
            return await failures.patiently(partial(put, "/upload"))
        except Unsupported:  # Older Buzz relays have only this route.
            return await failures.patiently(partial(put, "/media/upload"))

    async def download(
        self, path: str, sha256: str, max_bytes: int, take: Callable[[bytes], object]
    ) -> None:
        async with self._exchange("GET", path, self._media_login("get", sha256)) as response:
            if response.status == 404:
                raise NotFound("The relay does not have that file. Ask its sender for it.")
            if response.status != 200:
                raise self._refusal(path, response.status, await response.read())
            async for chunk in response.content.iter_any():
                if (max_bytes := max_bytes - len(chunk)) < 0:
                    raise Refused("The file is larger than was stated, or allowed. Ask its sender.")
                take(chunk)

    async def _resend(self, event: Event) -> Receipt:
        """The same event is stored once, where a caller who tried again would sign a second."""
        for pause in _pauses(_RESEND_PAUSES):
            await asyncio.sleep(pause)
            with suppress(Unreachable):
                try:
                    return await self._post("/events", event.to_json(), Receipt)
                except Refused:
                    if event not in await self.query(messages.by_id(event.id)):
                        raise
                    return Receipt(event.id, accepted=True, message="duplicate:")
        raise failures.in_doubt(self.relay)

    def _media_login(self, verb: media.Verb, sha256: str) -> dict[str, str]:
        login = media.login(verb, sha256, self.relay).sign(self.identity.keys)
        return {"Authorization": nip98.header_for(login)}

    async def _post(self, path: str, body: bytes, shape: type[T]) -> T:
        return await failures.patiently(partial(self._post_once, path, body, shape))

    async def _post_once(self, path: str, body: bytes, shape: type[T]) -> T:
        login = nip98.authorization(self.identity.keys, "POST", self.relay.http + path, body)
        headers = {"Authorization": login, "Content-Type": "application/json"}
        return await self._request("POST", path, shape, headers, body)

    async def _request(
        self, method: str, path: str, shape: type[T], headers: dict[str, str], body: object = None
    ) -> T:
        async with self._exchange(method, path, headers, body) as response:
            answer = await response.read()
        if response.status != 200:
            raise self._refusal(path, response.status, answer)
        try:
            return msgspec.json.decode(answer, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise failures.not_a_relay(self.relay) from None

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, headers: dict[str, str], body: object = None
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        import aiohttp  # Late: it takes as long as all else that a window needs to draw its cache.

        self._http = self._http or aiohttp.ClientSession()
        if self.identity.attestation:
            headers = headers | {"x-auth-tag": self.identity.attestation.to_json()}
        total = _TRANSFER_SECONDS if path.startswith(("/media/", "/upload")) else _SILENCE_SECONDS
        timeout = aiohttp.ClientTimeout(total, sock_connect=10, sock_read=_SILENCE_SECONDS)
        try:
            async with self._http.request(
                method,
                self.relay.http + path,
                headers=headers,
                data=body,
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                yield response
        except aiohttp.ClientResponseError:
            raise failures.not_a_relay(self.relay) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise failures.unreachable(self.relay, error) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failures.CutOff(str(failures.unreachable(self.relay, error))) from None

    def _refusal(self, path: str, status: int, answer: bytes) -> BuzzError:
        if status in (404, 405) and path in _LACKS:
            return Unsupported(_LACKS[path])
        try:
            reason = msgspec.json.decode(answer, type=_Error).error
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return failures.not_a_relay(self.relay, status)
        if status == 401 or (status == 403 and path != roster.INVITES_PATH):
            return failures.not_admitted(self.relay, self.identity, reason)
        error = failures.refused(reason, is_busy=status == 429)
        return Conflict(str(error)) if status == 409 else error


async def accept_invite(url: str, identity: Identity) -> None:
    """Do nothing for a plain URL."""
    if code := roster.invite_code(url):
        async with Bridge(RelayAddress.parse(url), identity) as bridge:
            await bridge.claim_invite(code)


async def _read(attempt: Callable[[], Awaitable[T]]) -> T:
    pauses = _pauses(_READ_PAUSES)
    while True:
        try:
            return await attempt()
        except failures.CutOff:
            if (pause := next(pauses, None)) is None:
                raise
            await asyncio.sleep(pause)


def _pauses(lengths: Iterable[float]) -> Iterator[float]:
    """They end early once a try has had to wait out the relay's silence."""
    deadline = time.monotonic() + _SILENCE_SECONDS
    return takewhile(lambda _: time.monotonic() < deadline, lengths)


def authentic(candidates: Iterable[msgspec.Raw]) -> list[Event]:
    """Decode events, dropping any that are malformed or forged."""
    events = []
    for candidate in candidates:
        with suppress(InvalidInput):
            if (event := Event.from_json(candidate)).is_authentic():
                events.append(event)
    return events
