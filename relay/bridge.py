"""The HTTP routes: the same reads and writes as the socket, one signed request at a time."""

import asyncio
import time
from collections import OrderedDict

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, nip98
from buzz_core.nostr.event import is_ephemeral
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import presence
from relay import frames, refusal, visibility
from relay.community import Community
from relay.origins import Origins
from relay.refusal import Refusal
from relay.writer import Verdict

_STATUS_BY_PREFIX = {"conflict": 409, "error": 500}


class Problem(Exception):
    def __init__(self, status: int, error: object, **details: str) -> None:
        self.response = json_response({"error": str(error), **details}, status)


def json_response(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Problem as problem:
        return problem.response
    except Refusal as refused:
        return Problem(_STATUS_BY_PREFIX.get(refused.prefix, 400), refused).response
    except InvalidInput as problem:
        return Problem(400, refusal.invalid(problem)).response
    except web.HTTPClientError as error:
        return Problem(error.status, error.text).response


class Bridge:
    def __init__(self, community: Community, origins: Origins) -> None:
        self._community = community
        self._origins = origins
        self._used_logins: OrderedDict[str, float] = OrderedDict()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/events", self._publish),
            web.post("/query", self._query),
            web.post("/count", self._count),
        ]

    async def _publish(self, request: web.Request) -> web.Response:
        sender = await self._authenticate(request)
        event = Event.from_json(await request.read())
        if is_ephemeral(event.kind):
            raise refusal.invalid(f"kind {event.kind} is only accepted via WebSocket")
        if event.pubkey != sender:
            raise Problem(403, "invalid: event pubkey does not match authenticated identity")
        answered: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._community.submit(event, sender, answered.set_result)
        verdict = await asyncio.shield(answered)
        if isinstance(verdict, Refusal) and verdict.prefix != "duplicate":
            raise verdict
        accepted, message = (
            (False, str(verdict)) if isinstance(verdict, Refusal) else (True, verdict.message)
        )
        return json_response({"event_id": event.id, "accepted": accepted, "message": message})

    async def _query(self, request: web.Request) -> web.Response:
        reader, filters = await self._read_request(request)
        if all(presence.asks_for_snapshot(wanted) for wanted in filters):
            events = self._community.presence_snapshot(filters)
        else:
            events = await self._community.query(reader, filters)
        return json_response([msgspec.Raw(event) for event in events])

    async def _count(self, request: web.Request) -> web.Response:
        reader, filters = await self._read_request(request)
        return json_response({"count": await self._community.count(reader, filters)})

    async def _read_request(self, request: web.Request) -> tuple[str, list[Filter]]:
        reader = await self._authenticate(request)
        filters = frames.parse_filters(await request.read())
        if any(wanted.before_id and wanted.until is None for wanted in filters):
            raise InvalidInput("before_id requires until")
        try:
            visibility.check_addressed(reader, filters)
        except Refusal as refused:
            raise Problem(403, refused) from None
        return reader, filters

    async def _authenticate(self, request: web.Request) -> str:
        header, body = request.headers.get("Authorization", ""), await request.read()
        try:
            login, signed_for = nip98.verify(
                header, request.method, request.raw_path, body, time.time()
            )
            self._origins.check(signed_for, request)
        except InvalidInput as problem:
            raise Problem(401, f"NIP-98: {problem}") from None
        try:
            self._community.admit(login.pubkey, _attestation(request, login), login.created_at)
        except Refusal as refused:
            raise Problem(403, "relay_membership_required", message=str(refused)) from None
        self._use_once(login)
        return login.pubkey

    def _use_once(self, login: Event) -> None:
        now = time.monotonic()
        while self._used_logins and next(iter(self._used_logins.values())) < now:
            self._used_logins.popitem(last=False)
        if login.id in self._used_logins:
            raise Problem(401, "NIP-98: replay detected")
        self._used_logins[login.id] = now + 2 * nip98.MAX_DRIFT_SECONDS + 1


def _attestation(request: web.Request, login: Event) -> Attestation | None:
    header = request.headers.get("x-auth-tag")
    try:
        return Attestation.from_json(header, login.pubkey) if header else None
    except InvalidInput:
        return None
