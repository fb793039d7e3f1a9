"""Invites to a closed relay: creating, listing, revoking and claiming."""

import asyncio
import math
import secrets
import shlex
import time
from collections.abc import Callable
from functools import partial

from aiohttp import web

from buzz_core.protocol.chat import channels
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import ADMIN_ROLES
from relay import limits
from relay.effects import roster as effects
from relay.refusal import Refusal
from relay.server.auth import Authenticator
from relay.server.http import HttpError, decoded, json_response
from relay.server.rate_limiter import RateLimiter
from relay.state import Invite, WriteOutcome
from relay.write.write_context import WriteContext

_DEFAULT_SECONDS = 72 * 3600


class InviteRoutes:
    def __init__(self, auth: Authenticator) -> None:
        self._auth = auth
        self._community = auth.community
        self._claims = RateLimiter(limits.CLAIMS_PER_MINUTE / 60, limits.CLAIMS_PER_MINUTE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(roster.INVITES_PATH, self._create),
            web.get(roster.INVITES_PATH, self._list),
            web.delete(roster.INVITES_PATH + "/{id}", self._revoke),
            web.post(roster.CLAIM_PATH, self._claim),
            web.get("/api/join-policy", _no_policy),
            web.get(roster.LINK_PATH + "{code:[A-Za-z0-9_-]+}", self._landing_page),
        ]

    async def _create(self, request: web.Request) -> web.Response:
        (creator, _), body = await self._auth.authenticate(request, body_signed=True)
        terms = decoded(body, roster.InviteTerms)
        code = secrets.token_hex(16)
        expires_at = int(time.time()) + (terms.ttl_secs or _DEFAULT_SECONDS)
        invite = Invite(effects.digest_of(code), creator, expires_at, terms.max_uses)
        await self._commit(creator, partial(effects.create_invite, invite))
        link = roster.invite_link(self._auth.origins.for_invites(request), code)
        return json_response(_described(invite) | {"code": code, "url": link})

    async def _list(self, request: web.Request) -> web.Response:
        (key, _), _ = await self._auth.authenticate(request)
        is_admin = self._community.directory.roster.get(key) in ADMIN_ROLES
        if not (is_admin or key == self._community.keys.public):
            raise HttpError(403, effects.ADMINS_ONLY)
        invites = await self._community.queries.with_snapshot(lambda store: store.invites())
        usable = (i for i in invites if i.expires_at > time.time() and i.uses != i.max_uses)
        return json_response([_described(i) for i in sorted(usable, key=lambda i: i.expires_at)])

    async def _revoke(self, request: web.Request) -> web.Response:
        (key, _), _ = await self._auth.authenticate(request)
        await self._commit(key, partial(effects.revoke_invite, request.match_info["id"]))
        return json_response({})

    async def _claim(self, request: web.Request) -> web.Response:
        login = self._auth.login(request)
        self._claims.spend(login.pubkey)
        if (request.content_length or math.inf) > limits.CLAIM_BYTES:
            raise HttpError(413, f"a claim has a Content-Length of at most {limits.CLAIM_BYTES}")
        async with asyncio.timeout(limits.AUTH_SECONDS):  # Anyone at all may be asking.
            body = await self._auth.signed_body(login, request, required=True)
        code = decoded(body, roster.InviteClaim).code
        outcome = await self._commit(login.pubkey, partial(effects.claim_invite, code))
        return json_response(
            {
                "status": outcome.message,
                "community_id": channels.well_known_id(self._community.keys.public, ""),
                "host": self._auth.origins.for_links(request).authority,
                "role": self._community.directory.roster.get(login.pubkey),
            }
        )

    async def _landing_page(self, request: web.Request) -> web.Response:
        """What a browser shows. It does not say whether the code is good."""
        link = roster.invite_link(self._auth.origins.for_links(request), request.match_info["code"])
        command = f"buzz-tui --relay {shlex.quote(link)}"
        return web.Response(text=f"You are invited to a Buzz workspace. Run:\n\n{command}\n")

    async def _commit(self, actor: str, effect: Callable[[WriteContext], None]) -> WriteOutcome:
        try:
            return await self._community.commit(actor, effect)
        except Refusal as refused:
            if refused.prefix == "forbidden":
                raise HttpError(403, refused.reason) from None
            raise


async def _no_policy(_: web.Request) -> web.Response:
    return json_response({})


def _described(invite: Invite) -> dict[str, object]:
    return {
        "id": invite.id,
        "expires_at": invite.expires_at,
        "max_uses": invite.max_uses,
        "uses_remaining": invite.max_uses and invite.max_uses - invite.uses,
    }
