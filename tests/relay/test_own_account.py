"""A relay with neither --owner nor --open serves only the account that started it."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import aiohttp
import pytest

from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotAdmitted
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels
from relay.server.peer_account import PeerAccounts, end_of
from tests.support.git import git
from tests.support.programs import relay_process, run, variables_for
from tests.support.relay import person

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second account")

PYTHON = sys.executable
TUNNEL = """
import contextlib, encodings.idna, os, socket, sys, threading

def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)

os.setuid(int(sys.argv[1]))
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
while True:
    near, far = listener.accept()[0], socket.create_connection((sys.argv[2], sys.argv[3]))
    for ends in ((near, far), (far, near)):
        threading.Thread(target=copy, args=ends).start()
"""
NOBODY = 65534
WAYS = [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")]


@contextmanager
def through_account(uid, host, port):
    """Yield an address whose connections reach `host` from a process of that account."""
    command = [PYTHON, "-Ic", TUNNEL, str(uid), host, str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as tunnel:
        try:
            yield RelayAddress("127.0.0.1", int(tunnel.stdout.readline()))
        finally:
            tunnel.kill()


async def status_of(address, path="/", method="GET", **headers):
    async with aiohttp.request(method, address.http + path, headers=headers) as response:
        return response.status


@as_root
async def test_another_account_is_refused_on_every_route(tmp_path):
    async with relay_process(tmp_path / "relay") as (_, ours):
        with through_account(NOBODY, ours.host, ours.port) as theirs:
            listed = await run("buzz", "channels", "list", **variables_for(person(), theirs))
            assert listed.code == 3 and "only the account that started it" in listed.complaint
            with pytest.raises(NotAdmitted, match="--owner KEY or --open"):
                await Connection.open(theirs, person()).__aenter__()
            cloned = await git(tmp_path, "ls-remote", f"{theirs.http}/git/{person().key}/app.git")
            assert "only the account that started it" in cloned.err
            for route in ("GET /health", "PUT /upload", "POST /hooks/x", f"GET /media/{'a' * 64}"):
                assert await status_of(theirs, *reversed(route.split())) == 403
        async with HttpClient(ours, person()) as http, Connection.open(ours, person()):
            assert await http.query(channels.records()) == []


@as_root
@pytest.mark.parametrize("flag", ["--open", f"--owner={person().key}"], ids=["open", "owner"])
async def test_a_flag_lets_other_accounts_in(tmp_path, flag):
    async with relay_process(tmp_path, flag) as (_, ours):
        with through_account(NOBODY, ours.host, ours.port) as theirs:
            assert await status_of(theirs) == await status_of(theirs, Via="1.1 Caddy") == 200


@as_root
@pytest.mark.parametrize("has_sock_diag", [True, False])
@pytest.mark.parametrize(("listening", "dialled"), WAYS)
async def test_the_account_is_found_for_each_kind_of_address(listening, dialled, has_sock_diag):
    accounts = PeerAccounts()
    accounts._has_sock_diag &= has_sock_diag
    family = socket.AF_INET6 if ":" in listening else socket.AF_INET
    with socket.create_server((listening, 0), family=family) as listener:
        for uid in (0, NOBODY):
            with (
                through_account(uid, dialled, listener.getsockname()[1]) as tunnel,
                socket.create_connection((tunnel.host, tunnel.port)),
                (await asyncio.to_thread(listener.accept))[0] as accepted,
            ):
                ends = end_of(accepted.getpeername()), end_of(accepted.getsockname())
                assert await accounts.is_ours(*ends) == (uid == 0)


async def test_a_socket_that_was_closed_is_nobodys():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).close()
        with listener.accept()[0] as accepted:
            ends = end_of(accepted.getpeername()), end_of(accepted.getsockname())
            assert not await PeerAccounts().is_ours(*ends)


async def test_a_proxy_or_a_web_page_of_the_same_account_is_refused(tmp_path):
    refused = [
        {"X-Forwarded-For": "192.0.2.1"},
        {"Host": "rebound.example"},
        {"Origin": "https://site.example"},
        {"Origin": "http://localhost:8080"},
        {"Origin": "null"},
    ]
    async with relay_process(tmp_path) as (_, address):
        for headers in refused:
            assert await status_of(address, **headers) == 403
        for origin in (address.http, "tauri://localhost", "http://tauri.localhost"):
            assert await status_of(address, Origin=origin) == 200
