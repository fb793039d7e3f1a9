"""The same reads and writes as the socket, one signed HTTP request at a time."""

from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from buzz_core.nostr import Event, Filter
from buzz_core.protocol.chat import presence
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import moderation
from relay import refusal
from relay.policy.envelope import is_unstored_ephemeral
from relay.read import visibility
from relay.refusal import Refusal
from relay.server import frames
from relay.server.auth import Authenticator
from relay.server.http import HttpError, json_response
from relay.state import Principal
from relay.write.writer import wait_for_result


@dataclass
class EventRoutes:
    auth: Authenticator

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/events", self._publish),
            web.post("/query", self._query),
            web.post("/count", self._count),
        ]

    async def _publish(self, request: web.Request) -> web.Response:
        (sender, _), body = await self.auth.authenticate(request)
        event = Event.from_json(body)
        if is_unstored_ephemeral(event) or event.kind == Kind.GIFT_WRAP:
            raise refusal.invalid(f"kind {event.kind} is only accepted via WebSocket")
        if event.pubkey != sender:
            raise HttpError(403, "invalid: event pubkey does not match authenticated identity")
        self.auth.origins.check_attachments(event, request)
        try:
            outcome = await wait_for_result(
                partial(self.auth.community.submit, event, sender, len(body))
            )
            accepted, message = True, outcome.message
        except Refusal as refused:
            if refused.reason.startswith(moderation.TIMED_OUT):
                raise HttpError(403, refused) from None
            if refused.prefix != "duplicate":
                raise
            accepted, message = False, str(refused)
        return json_response({"event_id": event.id, "accepted": accepted, "message": message})

    async def _query(self, request: web.Request) -> web.Response:
        reader, filters = await self._read_request(request)
        if all(presence.asks_for_snapshot(wanted) for wanted in filters):
            keys = (key for wanted in filters for key in wanted.authors or ())
            events = self.auth.community.presence_reports.snapshot(keys)
        else:
            host = self.auth.origins.named(request.host, request)
            events = await self.auth.community.queries.query(
                reader, filters, host.authority if host else ""
            )
        return json_response([msgspec.Raw(event) for event in events])

    async def _count(self, request: web.Request) -> web.Response:
        reader, filters = await self._read_request(request)
        return json_response({"count": await self.auth.community.queries.count(reader, filters)})

    async def _read_request(self, request: web.Request) -> tuple[Principal, list[Filter]]:
        reader, body = await self.auth.authenticate(request)
        filters = frames.parse_filters(body)
        try:
            visibility.check_private_filters(reader.key, filters)
        except Refusal as refused:
            raise HttpError(403, refused) from None
        return reader, filters
