"""Our relay behind a proxy that imitates Buzz as of June 2026, and its later rate limits."""

import asyncio
import json
import math
import time
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.kinds import CHANNEL_KINDS, Kind
from tests.support.programs import unused_port
from tests.support.relay import running_relay

FRAME_BYTES = 65_536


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


class June:
    def __init__(self):
        self.address = RelayAddress("127.0.0.1", unused_port())
        self.relay = self.http = None
        # Buzz counts the last two by the minute. Shorter windows keep a test short.
        self.frames, self.stored, self.requests = Quota(50, 5), Quota(10, 2), Quota(60, 2)
        self.sockets = 0
        self.pushes = True
        self._first_search_page = None

    async def handle(self, request):
        if request.headers.get("Upgrade"):
            return await self._socket(request)
        if request.path == "/":
            limits = {"max_message_length": FRAME_BYTES, "max_limit": 10_000}
            return web.json_response({"self": self.relay.key, "limitation": limits})
        if request.path.startswith(("/api/", "/upload")):
            return web.Response(status=404)
        if reason := self.requests.refusal():
            return web.json_response({"error": reason}, status=429)
        body, url = await request.read(), self.relay.address.http + request.path
        async with self.http.request(
            request.method, url, data=body, headers=request.headers
        ) as got:
            answer = await got.read()
        if b'"page":' in body:
            answer = self._first_search_page = self._first_search_page or answer
        return web.Response(status=got.status, body=answer)

    async def _socket(self, request):
        client, single_channel, live = web.WebSocketResponse(max_msg_size=FRAME_BYTES), {}, set()
        await client.prepare(request)
        self.sockets += 1
        async with self.http.ws_connect(self.relay.address.websocket) as relay:

            async def downwards():
                async for frame in relay:
                    verb, id_, *rest = frame.json()
                    if verb == "EOSE":
                        live.add(id_)
                    is_of_channel = verb == "EVENT" and rest[0]["kind"] in CHANNEL_KINDS
                    is_live = verb == "EVENT" and id_ in live
                    if not is_live or (self.pushes and (single_channel[id_] or not is_of_channel)):
                        await client.send_str(frame.data)

            forwarding = asyncio.create_task(downwards())
            async for frame in client:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    break
                verb, first, *filters = json.loads(frame.data)
                if verb == "REQ":
                    named = {tuple(wanted.get("#h", ())) for wanted in filters}
                    single_channel[first] = len(named) == 1 and len(named.pop()) == 1
                if refusal := self._refusal(verb, first):
                    await client.send_json(refusal)
                else:
                    await relay.send_str(frame.data)
            forwarding.cancel()
        return client

    def _refusal(self, verb, first):
        if verb == "REQ" and (reason := self.frames.refusal()):
            return ["CLOSED", first, reason]
        if verb != "EVENT":
            return None
        if first["kind"] == Kind.MANAGED_AGENT:
            return ["OK", first["id"], False, "restricted: unknown event kind"]
        is_stored = not 20000 <= first["kind"] < 30000
        reason = self.frames.refusal() or (is_stored and self.stored.refusal())
        return ["NOTICE", reason] if reason else None  # The hardest form: it names no event.


@asynccontextmanager
async def june_relay(folder):
    june = June()
    async with (
        running_relay(folder, public=[june.address], rate_limit=False) as june.relay,
        aiohttp.ClientSession() as june.http,
    ):
        runner = web.ServerRunner(web.Server(june.handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", june.address.port).start()
        try:
            yield june
        finally:
            await runner.cleanup()
