"""`buzz` says that it is waiting for a silent relay, and then what may have arrived."""

import asyncio
import json
import os
import signal
import sys
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_agents.cli.main import main
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotAdmitted
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels
from buzz_core.protocol.people.roster import InviteTerms
from tests.support.programs import relay_process
from tests.support.relay import person


@pytest.fixture
def buzz(monkeypatch, capfd):
    """Run the command in this process, with its waits cut short. Return its code and stderr."""
    monkeypatch.setattr("buzz_core.client.transport.slow_relay.SLOW_SECONDS", 0.05)
    monkeypatch.setattr("buzz_core.client.transport.connection.ANSWER_SECONDS", 0.2)
    monkeypatch.setattr("buzz_agents.cli.common.streams.guard", lambda: None)
    for name in ("_SILENCE_SECONDS", "_TRANSFER_SILENCE_SECONDS", "_RETRY_SECONDS"):
        monkeypatch.setattr(f"buzz_core.client.transport.http.{name}", 0.2)
    monkeypatch.setenv("BUZZ_PRIVATE_KEY", person().keys.nsec)

    def exit_code():
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code

    async def call(address, *arguments):
        monkeypatch.setattr(sys, "argv", ["buzz", f"--relay={address}", *arguments])
        code = await asyncio.to_thread(exit_code)
        return code, [json.loads(line) for line in capfd.readouterr().err.splitlines()]

    return call


async def test_it_says_that_it_waits_and_then_that_nothing_was_changed(buzz, tmp_path):
    over_http = ("messages", "send", "--channel=ops", "--content=hi")
    over_the_socket = ("users", "set-presence", "--status=away")
    async with relay_process(tmp_path) as (relay, address):
        os.kill(relay.pid, signal.SIGSTOP)
        try:
            for command in (over_http, over_the_socket):
                code, (notice, error) = await buzz(address, *command)
                assert (code, notice["notice"], error["error"]) == (2, "waiting", "network_error")
                assert "Nothing was changed" in error["message"]
        finally:
            os.kill(relay.pid, signal.SIGCONT)


@asynccontextmanager
async def serving(answer):
    async with RawTestServer(answer) as server:
        yield RelayAddress("127.0.0.1", server.port)


async def test_a_write_that_gets_no_answer_may_have_arrived(buzz, monkeypatch):
    silence, is_over = "buzz_core.client.transport.http._SILENCE_SECONDS", asyncio.Event()

    async def answer(request):
        monkeypatch.setattr(silence, 0.2)
        if request.path == "/events":
            await is_over.wait()
        return web.json_response([])

    monkeypatch.setattr(silence, 60)  # The read that comes first must not time out.
    async with serving(answer) as address:
        create = ("channels", "create", "--name=ops", "--type=stream", "--visibility=open")
        code, (notice, error) = await buzz(address, *create)
        is_over.set()
    assert (code, notice["notice"]) == (2, "waiting") and "may have arrived" in error["message"]


async def test_an_upload_that_the_relay_stops_reading_ends(buzz, tmp_path):
    is_over = asyncio.Event()

    async def answer(request):
        if request.method == "PUT":
            await is_over.wait()
            request.protocol.force_close()
        return web.json_response({})

    (path := tmp_path / "big.bin").write_bytes(bytes(32 * 2**20))
    async with serving(answer) as address:
        code, (notice, error) = await buzz(address, "upload", "file", f"--file={path}")
        is_over.set()
    assert (code, notice["notice"]) == (2, "waiting") and "in time" in error["message"]


async def test_a_ban_is_put_in_plain_words():
    reason = "blocked: you are banned from this community"

    async def answer(request):
        socket = web.WebSocketResponse()
        if not socket.can_prepare(request):
            return web.json_response({"error": reason}, status=403)
        await socket.prepare(request)
        await socket.send_json(["AUTH", "challenge"])
        await socket.send_json(["OK", (await socket.receive_json())[1]["id"], False, reason])
        await socket.receive()
        return socket

    async with serving(answer) as address, HttpClient(address, person()) as http:
        for attempt in (
            http.query(channels.records()),
            http.invite(InviteTerms()),
            Connection.open(address, person()).__aenter__(),
        ):
            with pytest.raises(NotAdmitted, match=r"This key is banned.*admins.*its owner"):
                await attempt
