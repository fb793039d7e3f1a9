import asyncio
import time

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.client.state.entries import Post
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.errors import Conflict, InvalidInput, NotAdmitted, Unreachable
from buzz_core.nostr import Filter
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from tests.support.programs import unused_port
from tests.support.relay import dated, person, running_relay
from tests.support.waiting import until


def texts(conversation):
    return [entry.message.text for entry in conversation.timeline() if isinstance(entry, Post)]


async def test_reconnects_and_fills_the_gap(tmp_path):
    ada, port = person(), unused_port()
    async with running_relay(tmp_path, port=port) as relay:
        opening = Workspace.open(relay.address, ada)
        workspace = await opening.__aenter__()
        room = await workspace.client.create_channel("room", private=False)
        await workspace.load(room)
        kept, doomed = [await workspace.send(room, text) for text in ("kept", "doomed")]
    try:
        await until(lambda: workspace.state.offline_reason)
        with pytest.raises(Unreachable):
            await workspace.client.update_channel(
                room, channels.ChannelChanges(topic="needs the relay")
            )
        async with running_relay(tmp_path) as elsewhere:
            peer = await elsewhere.peer(ada)
            await peer.publish(messages.edit(room.id, kept.id, "edited"))
            await peer.publish(messages.retract(doomed.id))
            await peer.publish(messages.post(room.id, "missed"))
        async with running_relay(tmp_path, port=port) as relay:
            await until(lambda: not workspace.state.offline_reason)
            await (await relay.peer()).publish(messages.post(room.id, "live"))
            await until(lambda: "live" in texts(room))
            assert texts(room) == ["edited", "missed", "live"]
    finally:
        await opening.__aexit__(None, None, None)


async def test_history_pages_back_without_a_gap_or_a_repeat(relay):
    writer, expected = await relay.peer(), [str(number) for number in range(450)]
    channel, start = await writer.create(), int(time.time()) - 60
    for number, text in enumerate(expected):
        # Pages end on whole seconds, so the dates must not depend on this machine's speed.
        await writer.publish(dated(messages.post(channel, text), start + number // 30, number))
    workspace = await relay.workspace("Bo")
    room = workspace.state.conversations[channel]
    await workspace.load(room)
    assert len(texts(room)) < len(expected)
    while not room.complete:
        await workspace.load_older(room)
    assert texts(room) == expected


async def test_channels_come_and_go_live(relay):
    ada, bo = await relay.workspace("Ada"), await relay.workspace("Bo")
    secret = await ada.client.create_channel("secret", private=True)
    await ada.client.add_member(secret, bo.me, Role.MEMBER)
    await until(lambda: bo.state.named("secret"))
    await ada.client.publish(members.remove(secret.id, bo.me))
    await until(lambda: not bo.state.named("secret"))
    await ada.client.publish(channels.delete(secret.id))
    await until(lambda: not ada.state.conversations)


async def test_two_newcomers_make_one_general(relay):
    ada, bo = await relay.workspace("Ada"), await relay.workspace("Bo")
    first, second = await asyncio.gather(
        ada.client.create_or_join("general"), bo.client.create_or_join("General")
    )
    assert first.id == second.id
    await until(lambda: len(first.members) == 2)
    with pytest.raises(InvalidInput, match="exists already"):
        await ada.client.create_channel("#GENERAL", private=False)


async def test_a_stale_canvas_save_is_refused(relay):
    ada, bo = await relay.workspace("Ada"), await relay.workspace("Bo")
    mine, theirs = await ada.client.create_or_join("room"), await bo.client.create_or_join("room")
    await ada.save_canvas(mine, "one", None)
    with pytest.raises(Conflict):
        await bo.save_canvas(theirs, "two", None)
    await bo.save_canvas(theirs, "two", theirs.canvas.revision)
    await until(lambda: mine.canvas.text == "two")


async def test_a_closed_relay_says_whom_to_ask(tmp_path):
    stranger = person()
    async with running_relay(tmp_path, owner=person().key) as relay:
        with pytest.raises(NotAdmitted, match=f"Ask its owner.*{stranger.keys.npub}"):
            await relay.workspace("Eve", stranger)


async def test_a_proxy_with_no_relay_behind_it_is_named():
    async def handle(_):
        return web.Response(status=502)

    async with RawTestServer(handle) as server:
        with pytest.raises(Unreachable, match="is down"):
            await Workspace.open(RelayAddress("127.0.0.1", server.port), person()).__aenter__()


async def test_forged_events_are_dropped_and_a_web_server_is_named():
    honest = person().sign(messages.post("c", "honest"))
    answer = msgspec.json.encode([msgspec.structs.replace(honest, content="forged"), 5, honest])

    async def handle(request):
        return web.Response(body=answer if request.path == "/query" else b"<html>")

    async with RawTestServer(handle) as server:
        address = RelayAddress("127.0.0.1", server.port)
        async with HttpClient(address, person()) as http:
            assert await http.query(Filter()) == [honest]
        with pytest.raises(Unreachable, match="not as a Buzz relay"):
            await Workspace.open(address, person()).__aenter__()
