"""What the relay's owner and admins can list: reports, their own actions, bans and timeouts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter

from aiohttp import web

from buzz_core.errors import InvalidInput
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.members import ADMIN_ROLES
from buzz_core.protocol.people.moderation import LogEntry, Report, Restriction
from relay import refusal
from relay.policy.moderation import MODERATORS_ONLY
from relay.server.auth import Authenticator
from relay.server.http import HttpError, json_response
from relay.store import Snapshot

_UNKNOWN_DATE = datetime.fromtimestamp(0, UTC)


@dataclass
class ModerationRoutes:
    auth: Authenticator

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(moderation.REPORTS_PATH, self._reports),
            web.get(moderation.AUDIT_PATH, self._log),
            web.get(moderation.RESTRICTED_PATH, self._restricted),
        ]

    async def _reports(self, request: web.Request) -> web.Response:
        status = request.query.get("status")

        def read(store: Snapshot) -> list[Report | LogEntry]:
            return _newest([x for x in store.reports() if status in (None, x.status)], request)

        return await self._answer(request, read)

    async def _log(self, request: web.Request) -> web.Response:
        return await self._answer(request, lambda store: _newest(store.moderation_log(), request))

    async def _restricted(self, request: web.Request) -> web.Response:
        relay_key = self.auth.community.keys.public

        def read(store: Snapshot) -> list[Restriction]:
            rows = [each for each in store.restrictions() if each.banned or each.is_timed_out]
            rows += (  # An export's header may name a ban without its terms.
                Restriction(
                    pubkey=key, banned=True, actor_pubkey=relay_key, updated_at=_UNKNOWN_DATE
                )
                for key in sorted(store.bans() - {each.pubkey for each in rows})
            )
            return sorted(rows, key=attrgetter("updated_at"), reverse=True)

        return await self._answer(request, read)

    async def _answer(
        self, request: web.Request, read: Callable[[Snapshot], object]
    ) -> web.Response:
        (key, _), _ = await self.auth.authenticate(request)
        community = self.auth.community
        if community.directory.roster.get(key) not in ADMIN_ROLES and key != community.keys.public:
            raise HttpError(403, refusal.restricted(MODERATORS_ONLY))
        return json_response(await community.queries.with_snapshot(read))


def _newest(rows: Sequence[Report | LogEntry], request: web.Request) -> list[Report | LogEntry]:
    try:
        asked = int(request.query.get("limit", "0"))
    except ValueError:
        raise InvalidInput("limit must be a whole number") from None
    limit = asked if 0 < asked < moderation.MAX_ROWS else moderation.MAX_ROWS
    return sorted(rows, key=attrgetter("created_at"), reverse=True)[:limit]
