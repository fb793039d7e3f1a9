"""The relay's HTTP routes. Every event that comes back is verified."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import msgspec

from buzz_core import json_text
from buzz_core.client import signer_link
from buzz_core.client.identity import Identity
from buzz_core.client.transport import failures, late_tags, relay_clock, slow_relay
from buzz_core.client.transport.http_link import Body, NotHttp, TransferInterrupted
from buzz_core.client.transport.http_pool import HttpPool, NotConnected, TunnelRefused
from buzz_core.client.transport.publishing import publish_once
from buzz_core.errors import (
    Busy,
    BuzzError,
    Conflict,
    InvalidInput,
    NotAdmitted,
    NotFound,
    Refused,
    Unreachable,
    Unsupported,
)
from buzz_core.local import own_port, pins
from buzz_core.local.proxy import proxy_for
from buzz_core.nostr import Event, Filter, Template, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import media
from buzz_core.protocol.people import roster
from buzz_core.protocol.relay_info import RelayInfo

T = TypeVar("T")

_SILENCE_SECONDS = 20
_TRANSFER_SILENCE_SECONDS = 30
_TRANSFER_SECONDS = 3600
_GIT_SILENCE_SECONDS = 600
"""A relay may queue a git request, and then check a large push before it answers."""
_SIGNER_SECONDS = 30
"""How much longer a signer is given, which waits for its lease and then for the relay."""
_OWNER_SECONDS = 366 * 86400
"""For a call that a signer puts to the owner."""
_RETRY_SECONDS = 10
"""The total time for retries after a lost response."""
_READ_PAUSES = (0, 0.1)
_LOGIN_RETRIES = 3
_RESEND_PAUSES = (0, 0.25, 0.5, 1, 2)
_NO_INVITES = "This relay has no invites. Its operator admits people by their public key."
_NO_FILES = "This relay stores no files. Share a link to the file instead."
_UNSUPPORTED = {
    roster.INVITES_PATH: _NO_INVITES,
    roster.CLAIM_PATH: _NO_INVITES,
    "/upload": _NO_FILES,
    "/media/upload": _NO_FILES,
}


class PublishReceipt(msgspec.Struct, frozen=True):
    event_id: str
    accepted: bool
    message: str = ""

    @property
    def is_repeat(self) -> bool:
        """The relay had it already, and so gives no command's result."""
        return self.message.startswith("duplicate:")


class StreamedResponse(NamedTuple):
    status: int
    content_type: str
    chunks: AsyncIterator[bytes]


class _Error(msgspec.Struct):
    error: str


class HttpClient:
    def __init__(
        self,
        relay: RelayAddress,
        identity: Identity,
        before_publishing: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`before_publishing` is awaited before each attempt, and may raise to prevent it."""
        self._before_publishing = before_publishing
        self.relay = relay
        self.identity = identity
        self._pool = HttpPool()
        self._info: RelayInfo | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def info(self) -> RelayInfo:
        accept = {"Accept": "application/nostr+json"}
        self._info = await self._read(partial(self._request, "GET", "/", RelayInfo, accept))
        return self._info

    async def publish(self, event: Template | Event, *, may_exist: bool = False) -> PublishReceipt:
        event = self.identity.sign(event) if isinstance(event, Template) else event
        with slow_relay.counting_write(unanswered=failures.ResponseLost):
            try:
                receipt = await self.post("/events", event.to_json(), PublishReceipt)
            except failures.ResponseLost:
                receipt = await self._resend(event)
            if not (receipt.accepted or (may_exist and receipt.is_repeat)):
                raise failures.refused(receipt.message)
        return receipt

    async def query(self, *filters: Filter) -> list[Event]:
        late = [] if self.identity.signer else [*filter(late_tags.has_any, filters)]
        if not late or (self._info or await self.info()).is_ours:
            return await self._query_once(*filters)
        others = [wanted for wanted in filters if wanted not in late]
        events = await self._query_once(*others) if others else []
        for wanted in late:
            events += await late_tags.find(wanted, self._query_once)
        return list({event.id: event for event in events}.values())

    async def _query_once(self, *filters: Filter) -> list[Event]:
        return decode_authentic(await self.query_unchecked(*filters))

    async def query_unchecked(self, *filters: Filter) -> list[msgspec.Raw]:
        """The caller must verify each event."""
        body = msgspec.json.encode([wanted.to_wire() for wanted in filters])
        return await self._read(partial(self.post, "/query", body, list[msgspec.Raw]))

    async def query_all(self, wanted: Filter, most: int | None = None) -> list[Event]:
        """Follow the cursor to an empty page, since a short one is not the end.

        `most` is how many there can be, and saves the last request if there are that many.
        """
        found: dict[str, Event] = {}
        while page := [event for event in await self.query(wanted) if event.id not in found]:
            found |= {event.id: event for event in page}
            if len(found) == most:
                break
            wanted = wanted.older_than(page[-1])
        return list(found.values())

    async def invite(self, terms: roster.InviteTerms) -> str:
        """Make an invite, and return its link."""
        body = msgspec.json.encode(terms)
        return (await self.post(roster.INVITES_PATH, body, roster.InviteResponse)).url

    async def claim_invite(self, code: str, policy_receipt: str | None = None) -> None:
        claim = roster.InviteClaim(code, policy_receipt)
        await self.post(roster.CLAIM_PATH, msgspec.json.encode(claim), dict)

    async def join_policy(self) -> roster.JoinPolicy | None:
        get = partial(self._request, "GET", roster.POLICY_PATH, roster.PolicyResponse, {})
        return (await self._read(get)).policy

    async def upload(
        self, sha256: str, size: int, chunks: Callable[[], AsyncIterator[bytes]]
    ) -> media.Descriptor:
        async def put(path: str) -> media.Descriptor:
            headers = await self.media_login("upload", sha256)
            headers |= {"X-SHA-256": sha256, "Content-Length": str(size)}
            return await self._request("PUT", path, media.Descriptor, headers, chunks())

        try:
            return await self._logged_in(partial(put, "/upload"))
        except Unsupported:  # Older Buzz relays have only this route.
            return await self._logged_in(partial(put, "/media/upload"))

    async def download(
        self, path: str, sha256: str, max_bytes: int, on_chunk: Callable[[bytes], object]
    ) -> None:
        async def get() -> None:
            left = max_bytes
            login = await self.media_login("get", sha256)
            async with self.stream("GET", path, login) as (status, _, answer):
                if status == 404:
                    raise NotFound("The relay does not have that file. Ask its sender for it.")
                if status != 200:
                    raise self._refusal(path, status, b"".join([each async for each in answer]))
                async for chunk in answer:
                    left -= len(chunk)
                    if left < 0:
                        raise Refused(
                            "The file is larger than was stated, or allowed. Ask its sender."
                        )
                    on_chunk(chunk)

        await self._logged_in(get)

    async def now(self) -> int:
        """Return the time by the relay's clock, for a login that cannot be tried twice."""
        if not relay_clock.is_known(self.relay):
            await self.info()
        return relay_clock.now(self.relay)

    async def _read(self, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await attempt()
        except failures.ResponseLost:
            if (result := await _retry(attempt, _READ_PAUSES, failures.ResponseLost)) is None:
                raise
            return result

    async def _resend(self, event: Event) -> PublishReceipt:
        """Retry after a lost answer, since a caller who tried again would sign a second event."""
        receipt = PublishReceipt(event.id, accepted=True, message="duplicate:")

        async def send(event: Event) -> None:
            nonlocal receipt
            receipt = await self.post("/events", event.to_json(), PublishReceipt)

        resend = partial(publish_once, event, send, self.query)
        if await _retry(resend, _RESEND_PAUSES, Unreachable, Busy):
            return receipt
        raise failures.outcome_unknown(self.relay)

    async def media_login(self, verb: media.Verb, sha256: str) -> dict[str, str]:
        if self.identity.signer:
            return {}
        login = media.login(verb, sha256, self.relay, await self.now())
        return {"Authorization": nip98.header_for(login.sign(self.identity.keys))}

    async def _logged_in(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try again if a refusal shows that our login was dated by the wrong clock."""
        for _ in range(_LOGIN_RETRIES):
            setting = relay_clock.setting(self.relay)
            try:
                return await failures.retry_while_busy(attempt)
            except NotAdmitted:
                if not relay_clock.has_moved(self.relay, setting):
                    raise
        return await failures.retry_while_busy(attempt)

    async def post(self, path: str, body: bytes, shape: type[T]) -> T:
        return await self._logged_in(partial(self._post_once, path, body, shape))

    async def _post_once(self, path: str, body: bytes, shape: type[T]) -> T:
        if path == "/events" and self._before_publishing:
            await self._before_publishing()
        headers = {"Content-Type": "application/json"}
        if not self.identity.signer:
            url, now = self.relay.http + path, relay_clock.now(self.relay)
            login = nip98.authorization(self.identity.keys, "POST", url, body, now)
            headers["Authorization"] = login
        return await self._request("POST", path, shape, headers, body)

    async def _request(
        self, method: str, path: str, shape: type[T], headers: dict[str, str], body: Body = None
    ) -> T:
        async with self.stream(method, path, headers, body) as (status, _, chunks):
            answer = b"".join([chunk async for chunk in chunks])
        if status != 200:
            raise self._refusal(path, status, answer)
        if (decoded := json_text.decode_or_none(answer, shape)) is None:
            raise failures.not_a_relay(self.relay)
        return decoded

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, headers: dict[str, str], body: Body = None
    ) -> AsyncIterator[StreamedResponse]:
        """Make one request. Its login is in `headers`, unless a signer adds that."""
        if signer := self.identity.signer:
            peer, headers = signer.address, headers | signer.headers
        else:
            own_port.check(peer := self.relay)
            if self.identity.attestation:
                headers = headers | {"x-auth-tag": self.identity.attestation.to_json()}
        route, (silence, total) = (peer, proxy_for(peer)), self._timeouts(path)
        try:
            async with asyncio.timeout(total), slow_relay.silence_timeout(silence) as on_activity:
                if isinstance(body, AsyncIterator):
                    body = _reporting_activity(body, on_activity)
                async with self._pool.request(route, method, path, headers, body) as link:
                    given = link.response.headers
                    relay_clock.record_date(self.relay, given.get("date"))
                    kind = given.get("content-type", "").partition(";")[0].strip().lower()
                    chunks = _reporting_activity(link.body(), on_activity)
                    yield StreamedResponse(
                        link.response.status, kind or "application/octet-stream", chunks
                    )
        except TunnelRefused as refusal:
            raise failures.proxy_refused(self.relay, refusal.proxy, refusal.status) from None
        except NotHttp:
            raise failures.not_a_relay(self.relay) from None
        except NotConnected as error:
            raise self._unreachable(error.__cause__ or error) from None
        except (TransferInterrupted, TimeoutError) as error:
            cause = error.cause if isinstance(error, TransferInterrupted) else None
            raise failures.ResponseLost(str(self._unreachable(cause or error))) from None

    def _timeouts(self, path: str) -> tuple[float, float]:
        """Return the longest silence, and the longest time in all."""
        is_signed = self.identity.signer is not None
        if is_signed and (path == signer_link.ACCESS_PATH or path.endswith("/kept/restore")):
            return _OWNER_SECONDS, _OWNER_SECONDS
        if path.startswith("/git/") and "/kept/" not in path:
            return _GIT_SILENCE_SECONDS, _TRANSFER_SECONDS
        extra = _SIGNER_SECONDS if is_signed else 0
        if path.startswith(("/media/", "/upload")):
            return _TRANSFER_SILENCE_SECONDS + extra, _TRANSFER_SECONDS
        return _SILENCE_SECONDS + extra, _TRANSFER_SILENCE_SECONDS + extra

    def _unreachable(self, error: BaseException) -> Unreachable:
        if self.identity.signer:
            return Unreachable(signer_link.GONE)
        return failures.unreachable(self.relay, error)

    def _refusal(self, path: str, status: int, answer: bytes) -> BuzzError:
        if self.identity.signer and (signers := failures.from_signer(answer)):
            return signers
        if status in (404, 405) and path in _UNSUPPORTED:
            return Unsupported(_UNSUPPORTED[path])
        if (reason := error_in(answer)) is None:
            return failures.not_a_relay(self.relay, status)
        is_forbidden = status == 403 and path != roster.INVITES_PATH
        if status == 401 or is_forbidden or reason in failures.TERMS_REFUSALS:
            return failures.not_admitted(self.relay, self.identity, reason)
        error = failures.refused(reason, is_busy=status == 429)
        if reason == "404: Not Found":  # No such route, as opposed to no such thing.
            return Unsupported(str(error))
        return Conflict(str(error)) if status == 409 else error


async def join_relay(url: str, identity: Identity, home: Path) -> RelayAddress:
    """Return the relay of a URL or an invite link. A link's pin is kept, and its invite claimed."""
    relay = pins.resolve(url, home)
    async with HttpClient(relay, identity) as http:
        if relay != pins.resolve(relay.websocket, home):
            await http.info()  # Check the new pin before it replaces a stored one.
            pins.remember(relay, home)
        if code := roster.invite_code(url):
            await http.claim_invite(code)
    return relay


def error_in(answer: bytes) -> str | None:
    body = json_text.decode_or_none(answer, _Error)
    return body.error if body else None


async def _retry(
    attempt: Callable[[], Awaitable[T]], pauses: Iterable[float], *errors: type[Exception]
) -> T | None:
    """Try after each pause. Return `None` if every try ends in one of `errors`, or time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_RETRY_SECONDS):
            for pause in pauses:
                await asyncio.sleep(pause)
                with suppress(*errors):
                    return await attempt()
    return None


async def _reporting_activity(
    chunks: AsyncIterator[bytes], on_activity: Callable[[], None]
) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        on_activity()
        yield chunk


def decode_authentic(candidates: Iterable[msgspec.Raw]) -> list[Event]:
    """Decode events, dropping any that are malformed or forged."""
    events = []
    for candidate in candidates:
        with suppress(InvalidInput):
            if (event := Event.from_json(candidate)).is_authentic():
                events.append(event)
    return events
