"""The routes that need no login: NIP-11, NIP-05 and the health checks."""

from dataclasses import dataclass, replace

from aiohttp import web

from buzz_core import __version__
from buzz_core.nostr import Event
from buzz_core.protocol.chat import reminders
from buzz_core.protocol.people import profiles
from buzz_core.protocol.relay_info import EXTENSIONS, RelayInfo
from relay import limits
from relay.community import Community
from relay.refusal import Refusal
from relay.server.http import json_response
from relay.server.origins import RelayOrigins
from relay.state import Principal
from relay.store import Snapshot

# Buzz's rules break four more. 9: a deletion has one target. 17: a backdated gift wrap is refused.
# 34: so are its comments and its owner's ref state. 45: filters are summed, not joined.
_NIPS = (1, 2, 5, 10, 11, 16, 23, 25, 29, 33, 38, 42, 50, 56, 98)

PROBE_PATHS = ("/health", "/_liveness")
"""These answer without the database."""


@dataclass
class InfoRoutes:
    community: Community
    origins: RelayOrigins
    name: str

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/info", self.info),
            *(web.get(path, _health) for path in PROBE_PATHS),
            web.get("/_readiness", self._readiness),
            web.get("/.well-known/nostr.json", self._nip05),
        ]

    async def info(self, _: web.Request) -> web.Response:
        is_closed = self.community.is_closed
        response = json_response(
            RelayInfo(
                name=self.name,
                description="A workspace for people and agents",
                version=f"buzz-tui {__version__}",  # `software` can only be a home page's URL.
                icon=self.community.directory.icon or None,
                key=self.community.keys.public,
                former_keys=self.community.former_keys,
                supported_nips=sorted([*_NIPS, 43] if is_closed else _NIPS),
                supported_extensions=list(EXTENSIONS),
                limitation={
                    "auth_required": True,
                    "restricted_writes": is_closed,
                    "max_message_length": limits.FRAME_BYTES,
                    "max_content_length": limits.CONTENT_BYTES,
                    "max_event_tags": limits.TAGS,
                    "max_subscriptions": limits.SUBSCRIPTIONS,
                    "max_subid_length": limits.SUBSCRIPTION_ID_BYTES,
                    "max_filters": limits.FILTERS,
                    "max_limit": limits.ROWS,
                    "due_delivery_mode": "push",
                    "max_not_before_delta": reminders.MAX_AHEAD_SECONDS,
                },
            )
        )
        response.content_type = "application/nostr+json"
        return response

    async def _readiness(self, _: web.Request) -> web.Response:
        try:
            await self.community.queries.with_snapshot(Snapshot.version)
        except Refusal:
            return json_response({"status": "not_ready"}, 503)
        return json_response({"status": "ready"})

    async def _nip05(self, request: web.Request) -> web.Response:
        """Name the one member who claims this handle at this host. Claiming it made it public."""
        name = request.query.get("name", "").lower()[:64]
        handle = f"{name}@{self.origins.for_links(request).host}"
        wanted = replace(profiles.of(), search=handle)
        found = await self.community.queries.query(
            Principal(self.community.keys.public, None), [wanted]
        )
        keys = [e.pubkey for e in map(Event.from_json, found) if profiles.handle_of(e) == handle]
        return json_response({"names": {name: keys[0]} if len(keys) == 1 else {}})


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok")
