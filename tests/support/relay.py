"""The real relay on a loopback port, and a client that shows its frames as they are."""

import hashlib
import io
import itertools
import json
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp
from websockets.asyncio.client import connect

from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import Event, Filter, Keys, Template, nip42, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.chat import channels, dms, media
from buzz_core.protocol.chat.channels import Channel, Visibility
from relay.folder import DataFolder
from relay.server.app import RelayServer


def person():
    return Identity(Keys.generate())


def agent_of(owner, conditions=""):
    keys = Keys.generate()
    return Identity(keys, Attestation.issue(owner.keys, keys.public, conditions))


def dated(template, seconds, milliseconds=0):
    others = tuple(tag for tag in template.tags if tag[0] != "ms")
    return Template(template.kind, template.content, (*others, ("ms", str(milliseconds))), seconds)


@asynccontextmanager
async def running_relay(folder, owner=None, port=0, database=None, **server_options):
    data = DataFolder(folder, database)
    async with data.community(owner) as community:
        server = RelayServer(community, data, ["127.0.0.1"], **server_options)
        async with server.listening(port) as address, AsyncExitStack() as clients:
            yield RunningRelay(address, community.keys.public, clients, community)


@asynccontextmanager
async def clients_of(address):
    """The same helpers, for a relay that runs as a process."""
    async with AsyncExitStack() as clients:
        yield RunningRelay(address, "", clients)


@dataclass
class RunningRelay:
    address: RelayAddress
    key: str
    clients: AsyncExitStack
    community: object = None

    async def stranger(self, identity=None):
        """Open a socket that has not logged in."""
        opening = connect(self.address.websocket, proxy=None, max_size=None, close_timeout=1)
        peer = Peer(await self.clients.enter_async_context(opening), identity or person())
        _, peer.challenge = await peer.receive()
        return peer

    async def peer(self, identity=None):
        peer = await self.stranger(identity)
        assert await peer.log_in(self.address) == (True, "")
        return peer

    async def http_client(self, identity):
        return await self.clients.enter_async_context(HttpClient(self.address, identity))

    async def http(self, identity, method, path, payload=None):
        """Make a NIP-98 request, and return its status and JSON."""
        url, body = (
            self.address.http + path,
            b"" if payload is None else json.dumps(payload).encode(),
        )
        headers = {"Authorization": nip98.authorization(identity.keys, method, url, body)}
        if identity.attestation:
            headers["x-auth-tag"] = identity.attestation.to_json()
        async with aiohttp.request(method, url, data=body, headers=headers) as response:
            return response.status, await response.json()

    async def query(self, identity, *filters):
        status, events = await self.http(identity, "POST", "/query", filters)
        assert status == 200, events
        return [Event.from_json(json.dumps(event)) for event in events]

    async def upload(self, identity, data, sha256=None, login=None):
        sha256 = sha256 or hashlib.sha256(data).hexdigest()
        headers = self._media_login(identity, login or media.login("upload", sha256, self.address))
        url, headers = f"{self.address.http}/upload", headers | {"X-SHA-256": sha256}
        async with aiohttp.request("PUT", url, data=io.BytesIO(data), headers=headers) as response:
            return response.status, await response.json()

    async def download(self, identity, url, **headers):
        sha256 = url.rpartition("/")[2][:64]
        if identity:
            headers |= self._media_login(identity, media.login("get", sha256, self.address))
        async with aiohttp.request("GET", url, headers=headers) as response:
            return response.status, await response.read(), response.headers

    def _media_login(self, identity, login):
        return {"Authorization": nip98.header_for(identity.sign(login))}

    async def workspace(self, name, identity=None):
        opening = Workspace.open(self.address, identity or person())
        workspace = await self.clients.enter_async_context(opening)
        await workspace.client.set_name(name)
        return workspace


class Peer:
    def __init__(self, socket, identity):
        self.socket = socket
        self.identity = identity
        self.key = identity.key
        self.challenge = None
        self._unclaimed = []
        self._ids = itertools.count()

    async def send(self, *frame):
        await self.socket.send(json.dumps(frame))

    async def receive(self):
        return json.loads(await self.socket.recv())

    async def expect(self, verbs, key=None):
        """Return the first frame with one of these verbs, keeping the others for later."""
        position = 0
        while True:
            if position == len(self._unclaimed):
                self._unclaimed.append(await self.receive())
            frame = self._unclaimed[position]
            if frame[0] in verbs.split() and key in (None, frame[1]):
                return self._unclaimed.pop(position)
            position += 1

    async def log_in(self, address):
        return await self.submit(nip42.answer(self.challenge, address), "AUTH")

    async def submit(self, event, verb="EVENT"):
        event = self.identity.sign(event) if isinstance(event, Template) else event
        await self.send(verb, json.loads(event.to_json()))
        return tuple((await self.expect("OK", event.id))[2:])

    async def publish(self, template):
        event = self.identity.sign(template)
        assert await self.submit(event) == (True, "")
        return event

    async def refusal(self, event):
        accepted, reason = await self.submit(event)
        assert not accepted
        return reason

    async def create(self, name="room", private=False):
        visibility = Visibility.PRIVATE if private else Visibility.OPEN
        channel = Channel(channels.new_id(), name, visibility=visibility)
        await self.publish(channel.create())
        return channel.id

    async def open_dm(self, *others):
        return (await self.command(dms.open_with(other.key for other in others)))["channel_id"]

    async def command(self, template):
        accepted, message = await self.submit(template)
        assert accepted, message
        return json.loads(message.removeprefix("response:"))

    async def subscribe(self, *filters):
        """Return the subscription's id and its stored events, or the reason it was refused."""
        id_, events = f"sub{next(self._ids)}", []
        await self.send("REQ", id_, *(f.to_wire() if isinstance(f, Filter) else f for f in filters))
        while (frame := await self.expect("EVENT EOSE CLOSED", id_))[0] == "EVENT":
            events.append(Event.from_json(json.dumps(frame[2])))
        return id_, (events if frame[0] == "EOSE" else frame[2])

    async def read(self, *filters):
        id_, result = await self.subscribe(*filters)
        await self.send("CLOSE", id_)
        return result

    async def live(self, id_):
        """Return all that a subscription has received so far."""
        await self.read(Filter(kinds=[]))  # Frames come in order, so this answer is a fence.
        frames = [frame for frame in self._unclaimed if frame[:2] == ["EVENT", id_]]
        self._unclaimed = [frame for frame in self._unclaimed if frame[:2] != ["EVENT", id_]]
        return [Event.from_json(json.dumps(frame[2])) for frame in frames]
