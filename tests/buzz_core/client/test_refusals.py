import time

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotAdmitted, TimedOut
from buzz_core.nostr import Filter
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import profiles
from tests.support.relay import person


async def test_a_query_for_what_is_private_is_not_blamed_on_the_login(relay):
    http = await relay.http_client((await relay.peer()).identity)
    with pytest.raises(NotAdmitted, match="private to whom it names") as refusal:
        await http.query(Filter(kinds=[44100]))
    assert "login" not in str(refusal.value)


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("seconds", "shown"), [(1_800_000_000, "17:00 JST on 15 Jan 2027"), (2**63, "Dec 9999")]
)
async def test_a_timeout_says_when_it_ends_in_local_time(in_tokyo, seconds, shown):
    reason, me = f"restricted: you are timed out until {seconds}", person()

    async def answer(request):
        socket = web.WebSocketResponse()
        if not socket.can_prepare(request):
            return web.json_response({"error": reason}, status=403)
        await socket.prepare(request)
        await socket.send_json(["AUTH", "challenge"])
        async for frame in socket:
            verb, event = frame.json()
            await socket.send_json(["OK", event["id"], verb == "AUTH", reason])
        return socket

    async with (
        RawTestServer(answer) as server,
        HttpClient(address := RelayAddress("127.0.0.1", server.port), me) as http,
        Connection.open(address, me) as connection,
    ):
        for way in (http, connection):
            with pytest.raises(TimedOut, match=f"timed you out until .*{shown}. .*can read"):
                await way.publish(me.sign(profiles.describe("Ada")))
