import json

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from buzz_core.nostr import Filter, Template, nip44
from relay import limits
from tests.support.relay import Peer, person
from tests.support.roster import ADA


async def device(relay):
    opening = connect(f"{relay.address.websocket}/pair", proxy=None, close_timeout=1)
    return Peer(await relay.clients.enter_async_context(opening), person())


def addressed_to(peer):
    return {"kinds": [24134], "#p": [peer.key]}


def offer(peer, kind=24134, content=None):
    return Template(kind, content or nip44.encrypt("offer", bytes(32)), (("p", peer.key),))


async def test_two_devices_meet_on_a_closed_relay_without_a_login(closed):
    desktop, phone, member = await device(closed), await device(closed), await closed.peer(ADA)
    inside, _ = await member.subscribe(addressed_to(desktop))
    assert "no live subscriber" in await phone.refusal(offer(desktop))
    for sender, receiver in ((phone, desktop), (desktop, phone)):
        id_, stored = await receiver.subscribe(addressed_to(receiver))
        sent = await sender.publish(offer(receiver))
        assert stored == []
        assert (await receiver.expect("EVENT", id_))[2] == json.loads(sent.to_json())
    assert "one listener" in (await (await device(closed)).subscribe(addressed_to(phone)))[1]
    assert await member.live(inside) == []


async def test_nothing_else_passes(closed):
    desktop, phone = await device(closed), await device(closed)
    await desktop.subscribe(addressed_to(desktop))
    for wanted in (Filter(kinds=[9], tags={"p": [phone.key]}), Filter(kinds=[24134]), {"ids": 1}):
        assert (await phone.subscribe(wanted))[1].startswith("invalid:")
    stale = Template(24134, offer(desktop).content, offer(desktop).tags, 1)
    tagged = offer(desktop).with_tags(("h", "room"))
    for event in (offer(desktop, 9), offer(desktop, content="plain"), stale, tagged):
        assert (await phone.refusal(event)).startswith("invalid:")
    for _ in range(2):
        await phone.publish(offer(desktop))
    assert (await phone.refusal(offer(desktop))).startswith("rate-limited:")


async def test_its_sockets_are_few_small_and_brief(closed, monkeypatch):
    monkeypatch.setattr(limits, "PAIRING_SOCKETS", 1)
    monkeypatch.setattr(limits, "HTTP_REQUESTS", 1)
    first = await device(closed)
    with pytest.raises(InvalidStatus, match="503"):
        await device(closed)
    assert await closed.query(ADA, {"kinds": [9]}) == []
    await first.send("REQ", "x" * limits.PAIRING_FRAME_BYTES)
    with pytest.raises(ConnectionClosed):
        await first.receive()
    monkeypatch.setattr(limits, "PAIRING_SOCKETS", 2)
    monkeypatch.setattr(limits, "PAIRING_SECONDS", 0.01)
    with pytest.raises(ConnectionClosed):
        await (await device(closed)).receive()
