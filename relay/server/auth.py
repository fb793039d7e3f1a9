"""Authentication and rate limits, shared by the WebSocket and every HTTP route."""

import time
from collections import OrderedDict

from aiohttp import web

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, nip42, nip98
from buzz_core.nostr.nipoa import Attestation
from relay import limits, refusal
from relay.community import Community
from relay.policy.moderation import timeout_of
from relay.refusal import Refusal
from relay.server.http import HttpError, body_of
from relay.server.origins import RelayOrigins
from relay.server.rate_limiter import RateLimiter
from relay.state import Principal

_LOGIN_SECONDS = 2 * nip98.MAX_DRIFT_SECONDS + limits.BODY_SECONDS


class Authenticator:
    def __init__(self, community: Community, origins: RelayOrigins, *, rate_limit: bool) -> None:
        self.community = community
        self.origins = origins
        self._attested_sockets: dict[str, Attestation] = {}
        self._rate_limiter = RateLimiter(limits.REQUESTS_PER_SECOND, limits.REQUEST_BURST)
        self._rate_limit = rate_limit
        self._used_logins: OrderedDict[str, float] = OrderedDict()

    def check_rate_limit(self, key: str, *, is_ephemeral: bool = False) -> None:
        """Ephemeral events have their own quota, so that telemetry never crowds out a message."""
        if self._rate_limit:
            self._rate_limiter.spend(f"ephemeral:{key}" if is_ephemeral else key)

    def check_not_timed_out(self, key: str) -> None:
        if refused := timeout_of(key, self.community.directory):
            raise HttpError(403, refused)

    def check_answer(self, event: Event, challenge: str, request: web.Request) -> None:
        """Check a socket's NIP-42 login."""
        try:
            signed_for = nip42.verify(event, challenge, time.time())
        except InvalidInput:
            raise refusal.auth_required("verification failed") from None
        try:
            self.origins.check(signed_for, request)
        except InvalidInput as problem:
            raise refusal.auth_required(f"verification failed: {problem}") from None

    def socket_opened(self, key: str, attestation: Attestation | None) -> None:
        self.community.presence.connected(key)
        if attestation:
            self._attested_sockets[key] = attestation

    def socket_closed(self, key: str) -> None:
        if self.community.socket_closed(key):
            self._attested_sockets.pop(key, None)

    async def authenticate(
        self, request: web.Request, *, body_signed: bool = False
    ) -> tuple[Principal, bytes]:
        """Return a NIP-98 request's sender and body. Only an admitted sender's body is read."""
        login = self.login(request)
        principal = self.admit(login, request)
        return principal, await self.signed_body(login, request, required=body_signed)

    def login(self, request: web.Request) -> Event:
        header = request.headers.get("Authorization", "")
        try:
            login, signed_for = nip98.verify(header, request.method, request.raw_path, time.time())
            self.origins.check(signed_for, request)
        except InvalidInput as problem:
            raise HttpError(401, f"NIP-98: {problem}") from None
        if self.community.directory.is_banned(login.pubkey):  # A claim needs no admission.
            raise HttpError(403, refusal.blocked(refusal.BANNED))
        return login

    def admit(self, login: Event, request: web.Request) -> Principal:
        try:
            # buzzkit shows its attestation only on its socket, and then posts over HTTP.
            attestation = attestation_in(login, request) or self._attested_sockets.get(login.pubkey)
            principal = self.community.admit(login, attestation)
        except Refusal as refused:
            if refused.prefix == "blocked":
                raise HttpError(403, refused) from None
            raise HttpError(403, "relay_membership_required", message=str(refused)) from None
        self.check_rate_limit(login.pubkey)
        return principal

    async def signed_body(self, login: Event, request: web.Request, *, required: bool) -> bytes:
        body = await body_of(request)
        try:
            nip98.check_body(login, body, required=required)
        except InvalidInput as problem:
            raise HttpError(401, f"NIP-98: {problem}") from None
        if not await self._is_first_use(login):
            raise HttpError(401, "NIP-98: replay detected")
        return body

    async def _is_first_use(self, login: Event) -> bool:
        if feed := self.community.feed:
            return await self.community.queries.in_thread(
                lambda: feed.use_once(login.id, _LOGIN_SECONDS)
            )
        now = time.monotonic()
        while self._used_logins and next(iter(self._used_logins.values())) < now:
            self._used_logins.popitem(last=False)
        if login.id in self._used_logins:
            return False
        self._used_logins[login.id] = now + _LOGIN_SECONDS
        return True


def attestation_in(login: Event, request: web.Request) -> Attestation | None:
    header = request.headers.get("x-auth-tag")
    try:
        return (
            Attestation.from_json(header, login.pubkey) if header else Attestation.carried_by(login)
        )
    except InvalidInput:
        return None
