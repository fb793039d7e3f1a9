"""The harness's JSON-RPC, against the ACP library's and against raw lines."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import acp.connection
import pytest

from buzz_agents.harness.acp.connection import Connection, RequestError


class Side:
    def __init__(self):
        self.began, self.was_cancelled = asyncio.Event(), asyncio.Event()

    async def answer(self, method, params, *_):
        if method == "hang":
            self.began.set()
            try:
                await asyncio.Future()
            finally:
                self.was_cancelled.set()
        return 1 / params if method == "invert" else params


@asynccontextmanager
async def connected(side):
    near, far = [await asyncio.open_connection(sock=each) for each in socket.socketpair()]
    ours = Connection(*near, side.answer, lambda *_: None)
    yield ours, *far
    await ours.close()
    near[1].close()
    far[1].close()


async def test_requests_errors_and_cancels_go_both_ways():
    here, there = Side(), Side()
    async with (
        connected(here) as (ours, reader, writer),
        acp.connection.Connection(there.answer, writer, reader) as theirs,
    ):
        for ask, side in ((ours.request, there), (theirs.send_request, here)):
            assert await ask("echo", long := "é" * 2**18) == long
            with pytest.raises((RequestError, acp.RequestError), match="Internal error") as error:
                await ask("invert", 0)
            assert error.value.code == -32603
            hanging = asyncio.create_task(ask("hang", None))
            await side.began.wait()
            hanging.cancel()
            await side.was_cancelled.wait()
            assert await ask("invert", 2) == 0.5


async def test_it_outlasts_bad_lines_and_fails_what_is_open_at_the_end():
    async with connected(Side()) as (ours, reader, writer):
        first, second = (asyncio.create_task(ours.request("echo", x)) for x in "ab")
        assert [json.loads(await reader.readline())["id"] for _ in "ab"] == [0, 1]
        writer.write(b'\n[1]\n{}\n{"id": true}\n{"id": [0]}\n\xff banner\n' + b"[" * 10**5 + b"\n")
        assert [json.loads(await reader.readline())["error"]["code"] for _ in "ab"] == [-32700] * 2
        writer.write(b'{"id": 0, "error": "no credit"}')
        writer.write_eof()
        with pytest.raises(RequestError) as error:
            await first
        assert error.value.data == "no credit"
        for late in (second, ours.request("echo", "c")):
            with pytest.raises(ConnectionError):
                await late
