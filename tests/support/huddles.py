"""A huddle on a real relay, and a peer that shows its frames as they are."""

import json
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from buzz_core.nostr import nip42
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, huddle_audio, huddles
from buzz_core.protocol.chat.channels import Channel, Visibility
from buzz_core.protocol.kinds import Kind

HEADER = bytes(huddle_audio.HEADER_BYTES)


async def new_room(peer, **fields):
    fields = {"visibility": Visibility.PRIVATE, "ttl": huddles.ROOM_TTL_SECONDS} | fields
    room = Channel(channels.new_id(), "huddle", **fields)
    await peer.publish(room.create())
    return room.id


async def start(peer, parent):
    room = await new_room(peer)
    await peer.publish(huddles.lifecycle(Kind.HUDDLE_STARTED, parent, room))
    return room


async def history(peer, parent):
    """The huddle events of a channel, oldest first, as kinds and the keys that they name."""
    events = await peer.read({"kinds": [48100, 48101, 48102, 48103], "#h": [parent]})
    return [(each.kind, each.value("p")) for each in sorted(set(events), key=tags.order_of)]


async def knock(relay, room, identity, version=2, parent=None, **options):
    """Log in. Return the socket, and the relay's answer."""
    url = relay.address.websocket + huddle_audio.path_of(room)
    options = {"max_queue": None} | options  # A full queue would hold up closing.
    opening = connect(url, proxy=None, close_timeout=1, **options)
    audio = AudioPeer(await relay.clients.enter_async_context(opening))
    login = identity.sign(nip42.answer((await audio.next())["challenge"], relay.address))
    fields = {"parent_channel_id": parent, "protocol_version": version}
    await audio.say(type="auth", event=json.loads(login.to_json()), **fields)
    return audio, await audio.next()


async def join(relay, room, identity, version=2, **options):
    audio, answer = await knock(relay, room, identity, version, **options)
    assert (answer["type"], answer.get("pubkey")) == ("joined", identity.key), answer
    audio.index, audio.welcome = answer["peer_index"], answer
    return audio


class AudioPeer:
    def __init__(self, socket):
        self.socket = socket
        self.index = self.welcome = None

    async def say(self, **control):
        await self.socket.send(json.dumps(control))

    async def speak(self, opus):
        await self.socket.send(HEADER + opus)

    async def next(self):
        frame = await self.socket.recv()
        return frame if isinstance(frame, bytes) else json.loads(frame)

    async def audio(self):
        """The next binary frame."""
        while not isinstance(frame := await self.next(), bytes):
            pass
        return frame

    async def control(self, type_):
        """The next control frame of this type."""
        while isinstance(frame := await self.next(), bytes) or frame["type"] != type_:
            pass
        return frame

    async def rest(self):
        """All that comes until the relay closes the socket."""
        frames = []
        with suppress(ConnectionClosed):
            while True:
                frames.append(await self.next())
        return frames
