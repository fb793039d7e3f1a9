"""The same reads and writes as the socket, one signed HTTP request at a time."""

from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import presence
from buzz_core.protocol.kinds import Kind
from relay import refusal, visibility
from relay.front import frames
from relay.front.door import Door
from relay.front.http import Problem, json_response
from relay.policy.envelope import is_signal
from relay.refusal import Refusal
from relay.state import Member
from relay.writer import settled


@dataclass
class Bridge:
    door: Door

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/events", self._publish),
            web.post("/query", self._query),
            web.post("/count", self._count),
        ]

    async def _publish(self, request: web.Request) -> web.Response:
        (sender, _), body = await self.door.member_request(request)
        event = Event.from_json(body)
        if is_signal(event) or event.kind == Kind.GIFT_WRAP:
            raise refusal.invalid(f"kind {event.kind} is only accepted via WebSocket")
        if event.pubkey != sender:
            raise Problem(403, "invalid: event pubkey does not match authenticated identity")
        self.door.origins.check_attachments(event, request)
        try:
            outcome = await settled(partial(self.door.community.submit, event, sender, len(body)))
            accepted, message = True, outcome.message
        except Refusal as refused:
            if refused.prefix != "duplicate":
                raise
            accepted, message = False, str(refused)
        return json_response({"event_id": event.id, "accepted": accepted, "message": message})

    async def _query(self, request: web.Request) -> web.Response:
        reader, filters = await self._read_request(request)
        if all(presence.asks_for_snapshot(wanted) for wanted in filters):
            events = self.door.community.presence_snapshot(filters)
        else:
            events = await self.door.community.reading.query(reader, filters)
        return json_response([msgspec.Raw(event) for event in events])

    async def _count(self, request: web.Request) -> web.Response:
        reader, filters = await self._read_request(request)
        return json_response({"count": await self.door.community.reading.count(reader, filters)})

    async def _read_request(self, request: web.Request) -> tuple[Member, list[Filter]]:
        reader, body = await self.door.member_request(request)
        filters = frames.parse_filters(body)
        try:
            visibility.check_gates(reader.key, filters)
        except Refusal as refused:
            raise Problem(403, refused) from None
        return reader, filters
