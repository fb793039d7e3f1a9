import socket

import pytest
from websockets.exceptions import ConnectionClosed

from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel
from tests.support.programs import relay_process, run
from tests.support.relay import person


async def test_keeps_its_key_and_what_it_acknowledged_through_a_kill(tmp_path):
    ada, keys = person(), []
    async with relay_process(tmp_path) as (process, address), HttpClient(address, ada) as http:
        await http.publish(Channel(channels.new_id(), "kept").create())
        keys.append((await http.info()).key)
        process.kill()
        await process.wait()
    async with relay_process(tmp_path) as (_, address), HttpClient(address, ada) as http:
        (record,) = await http.query(channels.records())
        assert (Channel.parse(record).name, [record.pubkey]) == ("kept", keys)


@pytest.mark.parametrize("name", ["Café crew", "Café\ncrew\udcff"])
async def test_it_goes_by_the_name_that_it_is_given(tmp_path, name):
    async with (
        relay_process(tmp_path, f"--name={name}") as (_, address),
        HttpClient(address, person()) as http,
    ):
        assert (await http.info()).name.startswith("Café crew")


async def test_sigterm_closes_sockets_as_a_restart(tmp_path):
    async with (
        relay_process(tmp_path) as (process, address),
        Connection.open(address, person()) as connection,
    ):
        process.terminate()
        assert await process.wait() == 0
        assert await connection.wait_closed(30)
        with pytest.raises(ConnectionClosed, match="1012"):
            await connection._socket.ping()


async def test_exits_when_idle(tmp_path):
    async with relay_process(tmp_path, "--exit-when-idle=0.1") as (process, _):
        assert await process.wait() == 0


async def test_says_why_it_cannot_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = await run("buzz-relay", f"--port={taken.getsockname()[1]}")
    assert "is taken by another program" in result.complaint
    assert "Add --owner KEY" in (await run("buzz-relay", "--host=0.0.0.0")).complaint
    assert "64 hex digits" in (await run("buzz-relay", "--owner=ada")).complaint
    async with relay_process(tmp_path):
        second = await run("buzz-relay", "--port=0", f"--data-dir={tmp_path}")
    assert "already runs" in second.complaint
