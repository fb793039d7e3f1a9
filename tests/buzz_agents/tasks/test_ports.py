"""A task's servers: listed in its record, kept while they listen, and forwarded."""

import asyncio
import re
import socket

import psutil
import pytest
from aiohttp import ClientSession

from buzz_core.errors import Refused
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.programs import SCRIPTED_RUNTIME, unused_port
from tests.support.sandboxed import write
from tests.support.task_servers import ask, ports_of, serving
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

_WEB_SOCKET = """
from aiohttp import web
async def echo(request):
    await (socket := web.WebSocketResponse()).prepare(request)
    async for message in socket:
        await socket.send_str(message.data.upper())
    return socket
(app := web.Application()).add_routes([web.get("/", echo)])
web.run_app(app, host="127.0.0.1", port=3000)
"""


async def forward(dev, root, port):
    text = await dev.control(root, TaskControl.FORWARD, str(port))
    local = int(re.search(r"http://127\.0\.0\.1:(\d+)/", text)[1])
    assert f"ssh -N -L {local}:127.0.0.1:{local} " in text
    return local


async def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


async def test_two_tasks_serve_on_one_port_and_each_has_its_own_forward(dev):
    port, granted = unused_port(), unused_port()
    async with dev.running(f"--allow-host=localhost:{granted}") as harness:
        one, _ = await dev.works(f"touch new; {serving(dev, port, 'one', delay=2)}")
        two, _ = await dev.works(f"touch new; {serving(dev, port, 'two', '::1')}")
        await ports_of(dev, one, port)
        await ports_of(dev, two, port)
        first, second = await forward(dev, one, port), await forward(dev, two, port)
        assert len({port, first, second}) == 3 and await forward(dev, one, port) == first
        await until(lambda: dev.task(one).latest.forwarded == {port: first})
        held = psutil.Process(harness.pid).net_connections()
        assert {x.laddr.ip for x in held if x.laddr.port == first} == {"127.0.0.1"}
        assert await ask(first, b"x" * 5_000_000) == b"one 5000000"
        many = await asyncio.gather(*(ask(second, b"hi") for _ in range(100)))
        assert many == [b"two 2"] * 100
        for wrong in (granted, 61080, 61081):
            with pytest.raises(Refused, match=f"only on {port}. Ask me to start"):
                await forward(dev, one, wrong)
        with pytest.raises(Refused, match="A port is a number"):
            await forward(dev, one, "70000")

        await dev.ask("!cancel", one.id)
        await ports_of(dev, one)
        await until(lambda: is_closed(first))
        assert not dev.task(one).latest.forwarded and await ask(second, b"") == b"two 0"
        await dev.control(two, TaskControl.DISCARD)
        assert not (await dev.task_when(two, TaskState.DISCARDED)).latest.ports
        await until(lambda: is_closed(second))
        await until(lambda: not psutil.Process(harness.pid).children())


async def test_a_web_socket_passes_and_a_forward_outlasts_its_servers_restart(dev):
    server = write(dev.logs / "web.py", _WEB_SOCKET)
    start = f"{SCRIPTED_RUNTIME[0]} {server} >/dev/null 2>&1 & echo $! >/tmp/pid"
    go = dev.logs / "go"
    async with dev.running():
        root, _ = await dev.works(f"touch new; {start}")
        await ports_of(dev, root, 3000)
        local = await forward(dev, root, 3000)
        wait = f"while [ ! -e {go} ]; do sleep 0.05; done"
        restart = await dev.start(f"kill -9 $(cat /tmp/pid); {wait}; {start}", root.id)
        await ports_of(dev, root)
        go.touch()
        await dev.output_of(restart)
        await until(lambda: dev.task(root).latest.forwarded == {3000: local})
        async with ClientSession() as http, http.ws_connect(f"http://127.0.0.1:{local}") as ws:
            await ws.send_str("reload")
            assert await ws.receive_str() == "RELOAD"
    await ports_of(dev, root)
    assert not dev.task(root).latest.forwarded


@pytest.mark.parametrize("sandbox", ["on", "off"])
async def test_the_runtimes_own_server_is_not_the_tasks(dev, sandbox):
    own, port = unused_port(), unused_port()
    runtime = write(
        dev.logs / "runtime.sh",
        f'#!/bin/sh\n{serving(dev, own, "own")}\nexec {" ".join(SCRIPTED_RUNTIME)} "$@"\n',
        0o755,
    )
    async with dev.running(
        f"--sandbox={sandbox}", command=(str(runtime), "--loads"), mode="bypass-permissions"
    ):
        root, _ = await dev.works(f"touch new; {serving(dev, port, 'task')}")
        await ports_of(dev, root, port)
        local = await forward(dev, root, port)
        assert (local == port) is (sandbox == "off") and await ask(local, b"") == b"task 0"
        await dev.ask("!cancel", root.id)
        await ports_of(dev, root)
