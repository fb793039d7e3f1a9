import asyncio
from pathlib import Path

import pytest

from buzz_core.protocol.chat import messages
from tests.support.peers import installed
from tests.support.relay import person, running_relay

pytestmark = pytest.mark.interop


async def test_rust_nostrs_client_logs_in_publishes_and_subscribes(tmp_path):
    owner, pipe = person(), asyncio.subprocess.PIPE
    async with running_relay(tmp_path, owner=owner.key) as relay:
        ours = await relay.peer(owner)
        room = await ours.create(private=True)
        await ours.publish(messages.post(room, "earlier"))
        script = Path(__file__).with_name("nostr_sdk_client.py")
        command = (installed("python/bin/python"), script, relay.address.websocket, room)
        client = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, env={})
        try:
            client.stdin.write(owner.keys.nsec.encode() + b"\n")
            assert await client.stdout.readline() == b"sent 1\n"
            assert await client.stdout.readline() == b"stored ['earlier', 'from the SDK']\n"
            assert await client.stdout.readline() == b"listening\n"
            await ours.publish(messages.post(room, "just now"))
            assert await client.stdout.readline() == b"live just now\n"
        finally:
            client.kill()
            await client.wait()
