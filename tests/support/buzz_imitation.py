"""Our relay behind a front that answers as Block's relay of August 2026 was seen to."""

import asyncio
import base64
import hashlib
import json
import math
import re
import time
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp
import msgspec
from aiohttp import web

from buzz_core.nostr import Event, Filter
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.kinds import CHANNEL_KINDS, JOB_KINDS, Kind
from buzz_core.protocol.people import roster
from relay.state import Principal
from tests.support.programs import unused_port
from tests.support.relay import running_relay

FRAME_BYTES = 512 * 1024
MAX_ROWS = 1000
MAX_NAMED_CHANNELS = 128
"""Later than August. It counts each `#h` value of each filter."""
_REFUSED_KINDS = JOB_KINDS | {Kind.MASKED_WORKFLOW, Kind.WORKFLOW_SECRET, Kind.PRIVATE_AGENT}
_UNKNOWN_KIND = "restricted: unknown event kind"
_NIPS = [1, 2, 10, 11, 16, 17, 23, 25, 29, 33, 38, 42, 50, 56]


class Quota:
    """So many in each fixed window."""

    def __init__(self, count, seconds):
        self.count, self.seconds, self.refusals = count, seconds, 0
        self._used = Counter()

    def refusal(self):
        window, into = divmod(time.monotonic(), self.seconds)
        self._used[window] += 1
        if self._used[window] <= self.count:
            return None
        self.refusals += 1
        return f"rate-limited: quota exceeded; retry in {math.ceil(self.seconds - into)}s"


class Imitation:
    def __init__(self, is_closed):
        self.address = RelayAddress("127.0.0.1", unused_port())
        self.relay = self.http = None
        # Block counts the last two by the minute, 60 and 300. Shorter windows keep a test short.
        self.frames, self.events, self.requests = Quota(50, 5), Quota(10, 2), Quota(60, 2)
        self.frame_bytes = FRAME_BYTES
        self.subscriptions = 1024
        """For each socket."""
        self.sockets = 0
        self.pushes = True
        self.empty_listings = 0
        """How many queries for channels are yet to find none, as happens just after one is made."""
        self.policy = None
        """What `/api/join-policy` gives. With one, an invite is claimed only with a receipt."""
        self.acceptances = []
        self._is_closed = is_closed

    async def handle(self, request):
        if request.headers.get("Upgrade"):
            return await self._socket(request)
        if request.path == "/":
            return web.json_response(self._description())
        body = await request.clone(client_max_size=2**26).read()
        for own_answer in (self._on_joining, self._own_answer):
            if (answer := own_answer(request, body)) is not None:
                return answer
        if request.path == "/query" and any(map(_late_tags, filters := json.loads(body))):
            return await self._limit_before_tags(request, filters)
        url = self.relay.address.http + request.path_qs
        headers = {k: v for k, v in request.headers.items() if k.lower() != "transfer-encoding"}
        async with self.http.request(request.method, url, data=body, headers=headers) as got:
            answer = await got.read()
        kept = {k: v for k, v in got.headers.items() if k in ("Content-Type", "WWW-Authenticate")}
        return web.Response(status=got.status, body=answer, headers=kept)

    async def _limit_before_tags(self, request, filters):
        """Each filter is answered by itself, so an event may come twice."""
        login = Event.from_json(base64.b64decode(request.headers["Authorization"].split()[1]))
        reader, found = Principal(login.pubkey, None), []
        for wanted in filters:
            early = {name: x for name, x in wanted.items() if name not in _late_tags(wanted)}
            early["limit"] = min(early.get("limit", MAX_ROWS), MAX_ROWS)
            rows = await self.relay.community.queries.query(reader, [Filter.from_wire(early)], "")
            found += filter(Filter.from_wire(wanted).matches, map(Event.from_json, rows))
        return web.Response(body=msgspec.json.encode(found), content_type="application/json")

    def _description(self):
        return {
            "name": "Buzz Relay",
            "pubkey": None,
            "contact": None,
            "self": self.relay.key,
            "supported_nips": _NIPS + [43] * self._is_closed,
            "supported_extensions": ["nip-er"],
            "limitation": {
                "max_message_length": self.frame_bytes,
                "max_subscriptions": self.subscriptions,
                "max_filters": 10,
                "max_limit": MAX_ROWS,
                "min_pow_difficulty": None,
                "auth_required": True,
            },
        }

    def _on_joining(self, request, body):
        path = request.path
        if path == roster.POLICY_PATH:
            return web.json_response({"policy": self.policy} if self.policy else {})
        if path == roster.ACCEPT_PATH:
            return self._accept(json.loads(body))
        if path == roster.CLAIM_PATH and self.policy:
            claim = json.loads(body)
            if claim.get("policy_receipt") != self._receipt(claim["code"]):
                return _error(403, "join_policy_required")
        return None

    def _own_answer(self, request, body):
        path = request.path
        if path == "/query" and self.empty_listings and b"%d" % Kind.CHANNEL in body:
            self.empty_listings -= 1
            return web.json_response([])
        if path == "/query" and _names_too_many(json.loads(body)):
            return _error(400, "too many explicit channels")
        if path == "/query" and re.search(b"with_channel|accepted_after", body):
            return _error(400, "a test's failure: Block's relay would pass over these fields")
        if path == "/upload" and _has_metadata(body):
            return _error(422, "media contains metadata")
        if path.startswith("/git/") and request.headers.get("Authorization", "")[:5] == "Basic":
            return web.Response(status=401, headers={"WWW-Authenticate": "Nostr"})
        if path.startswith("/workflows/") or re.search("/kept/|/(merge|default-branch)$", path):
            return web.Response(status=404)
        if path in ("/events", "/query", "/count") and (reason := self.requests.refusal()):
            return _error(429, reason)
        if path == "/events" and json.loads(body)["kind"] in _REFUSED_KINDS:
            return _error(400, _UNKNOWN_KIND)
        return None

    def _accept(self, asked):
        if not self.policy:
            return _error(404, "join_policy_not_configured")
        lacks_age = self.policy["age_attestation_required"] and not asked.get("age_confirmed")
        if lacks_age or asked["policy_version"] != self.policy["version"]:
            return _error(400, "join_policy_not_accepted")
        self.acceptances.append(asked)
        return web.json_response({"receipt": self._receipt(asked["code"])})

    def _receipt(self, code):
        return hashlib.sha256(f"{code} {self.policy['version']}".encode()).hexdigest()

    async def _socket(self, request):
        client = web.WebSocketResponse(max_msg_size=self.frame_bytes)
        single_channel, live, held = {}, set(), set()
        await client.prepare(request)
        self.sockets += 1
        async with self.http.ws_connect(self.relay.address.websocket) as relay:

            async def downwards():
                async for frame in relay:
                    verb, id_, *rest = frame.json()
                    if verb == "NOTICE" and id_.startswith("blocked:"):
                        await client.send_json(["OK", "0" * 64, False, id_])
                        continue
                    if verb == "EOSE":
                        live.add(id_)
                    held.difference_update([id_] if verb == "CLOSED" else ())
                    is_of_channel = verb == "EVENT" and rest[0]["kind"] in CHANNEL_KINDS
                    is_live = verb == "EVENT" and id_ in live
                    if not is_live or (self.pushes and (single_channel[id_] or not is_of_channel)):
                        await client.send_str(frame.data)
                await client.close()

            forwarding = asyncio.create_task(downwards())
            async for frame in client:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    break
                verb, first, *filters = json.loads(frame.data)
                if verb == "REQ":
                    named = {tuple(wanted.get("#h", ())) for wanted in filters}
                    single_channel[first] = len(named) == 1 and len(named.pop()) == 1
                if refusal := self._refusal(verb, first, held):
                    await client.send_json(refusal)
                else:
                    await relay.send_str(frame.data)
            forwarding.cancel()
        return client

    def _refusal(self, verb, first, held):
        if verb == "REQ" and (reason := self.frames.refusal()):
            return ["CLOSED", first, reason]
        if verb == "REQ" and first not in held and len(held) >= self.subscriptions:
            return ["CLOSED", first, "error: too many subscriptions"]
        if verb == "REQ":
            held.add(first)
        if verb != "EVENT":
            return None
        if reason := self.frames.refusal() or self.events.refusal():
            return ["NOTICE", reason]  # It names no event.
        return (
            ["OK", first["id"], False, _UNKNOWN_KIND] if first["kind"] in _REFUSED_KINDS else None
        )


def _names_too_many(filters):
    return sum(len(wanted.get("#h", ())) for wanted in filters) > MAX_NAMED_CHANNELS


def _late_tags(wanted):
    return [name for name in wanted if name[0] == "#" and name[1] not in "dehp"]


def _has_metadata(file):
    """A colour profile, a resolution or a comment in a picture, or anything after its end."""
    if file.startswith(b"\x89PNG"):
        chunks = re.search(b"iCCP|pHYs|tEXt|iTXt|zTXt|eXIf|tIME", file)
        return chunks or file[-8:-4] != b"IEND"
    if file.startswith(b"\xff\xd8"):
        return re.search(b"ICC_PROFILE|Exif\0", file) or not file.endswith(b"\xff\xd9")
    return file.startswith((b"RIFF", b"GIF8")) and re.search(b"ICCP|XMP ", file)


def _error(status, reason):
    return web.json_response({"error": reason}, status=status)


@asynccontextmanager
async def imitated_buzz(folder, owner=None):
    """It is closed if it has an owner."""
    buzz = Imitation(is_closed=owner is not None)
    async with (
        running_relay(folder, owner, public=[buzz.address], rate_limit=False) as buzz.relay,
        aiohttp.ClientSession() as buzz.http,
    ):
        runner = web.ServerRunner(web.Server(buzz.handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", buzz.address.port).start()
        try:
            yield buzz
        finally:
            await runner.cleanup()
