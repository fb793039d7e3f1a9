"""Writes that go on until their socket closes."""

import json
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import members
from tests.support.relay import person


async def flood(peer, room, acknowledged, enough):
    """Keep 32 writes in flight, a fifth of them with effects, until the socket closes."""
    sent = {}
    with suppress(ConnectionClosed):
        while True:
            while len(sent) < 32:
                joins = len(acknowledged) % 5 == 0
                event = peer.identity.sign(
                    members.add(room, person().key) if joins else messages.post(room, "load")
                )
                sent[event.id] = event
                with suppress(ConnectionClosed):
                    await peer.send("EVENT", json.loads(event.to_json()))
            _, id_, accepted, _ = await peer.receive()
            if (event := sent.pop(id_)) and accepted:
                acknowledged.add(event)
            if len(acknowledged) > 300:
                enough.set()
    return peer.socket.close_code
