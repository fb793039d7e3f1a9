"""Logins are dated by the relay's clock, whatever this machine's says."""

import asyncio
import hashlib
import io
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_agents.cli.common.context import GlobalFlags
from buzz_agents.cli.git import credential
from buzz_core.client.api import transfers
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotAdmitted
from buzz_core.nostr import nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels, media
from buzz_core.protocol.kinds import Kind
from tests.support.programs import relay_process
from tests.support.relay import person

true_time = time.time


@pytest.fixture
def set_clock(monkeypatch):
    monkeypatch.setattr("buzz_core.client.transport.relay_clock._ahead_by", {})
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: true_time() + seconds)


async def test_every_login_works_with_a_clock_that_is_fast_or_slow(tmp_path, set_clock):
    (path := tmp_path / "notes.txt").write_text("notes")
    async with relay_process(tmp_path / "relay") as (_, relay), HttpClient(relay, person()) as http:
        for seconds in (10, -100, 600, -600):
            set_clock(seconds)
            file = await transfers.upload(http, path)
            set_clock(-seconds)
            await transfers.fetch(http, file.sha256, copy := io.BytesIO())
            assert copy.getvalue() == b"notes"
            set_clock(seconds)
            assert await http.query(channels.records()) == []
            set_clock(-seconds)
            async with Connection.open(relay, person()):
                pass
        set_clock(3600)
        with pytest.raises(NotAdmitted, match="clock is 60 minutes ahead of the relay's"):
            await http.query(channels.records())


async def test_a_git_login_is_dated_by_the_relay(tmp_path, set_clock, monkeypatch):
    async with relay_process(tmp_path) as (_, relay):
        who = GlobalFlags(relay.websocket, person().keys.nsec, None, None, False, "json")
        monkeypatch.setattr(credential, "caller", lambda: who)
        root = f"/git/{person().key}/app.git"
        set_clock(300)
        asked = ["protocol=http", f"host={relay.authority}", f"path={root[1:]}"]
        answer = await asyncio.to_thread(credential._answer, asked)
    assert nip98.verify_for_git(f"Nostr {answer['password']}", root, true_time())[1] == relay


async def test_our_relay_takes_another_clients_login_from_ten_seconds_ahead(relay):
    sha256 = hashlib.sha256(b"notes").hexdigest()
    login = media.login("upload", sha256, relay.address, int(time.time()) + 10)
    assert (await relay.upload(person(), b"notes", login=login))[0] == 200


@pytest.mark.parametrize("seconds", [10, -100])
async def test_a_login_meets_buzzs_strictest_rule_at_the_first_try(set_clock, seconds):
    logins = []

    async def answer(request):
        if header := request.headers.get("Authorization"):
            logins.append(nip98.signed_event(header, Kind.MEDIA_LOGIN))
        return web.json_response({}, headers={"Date": formatdate(true_time(), usegmt=True)})

    set_clock(seconds)
    async with (
        RawTestServer(answer) as server,
        HttpClient(RelayAddress("127.0.0.1", server.port), person()) as http,
    ):
        await http.download("/media/x", "a" * 64, 10, len)
    (login,) = logins
    assert login.created_at - 5 <= true_time() < int(login.value("expiration"))
    assert int(login.value("expiration")) - login.created_at <= 60


async def test_a_login_is_made_again_if_the_clock_is_set_meanwhile(relay, set_clock, monkeypatch):
    steps, authorization = [0, -100], nip98.authorization

    def then_set_the_clock(*arguments):
        set_clock(steps.pop() if steps else 0)
        return authorization(*arguments)

    http = await relay.http_client(person())
    set_clock(100)
    monkeypatch.setattr(nip98, "authorization", then_set_the_clock)
    assert await http.query(channels.records()) == []
