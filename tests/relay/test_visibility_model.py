"""Random joins, removals, posts and reads, with every read path held to a simple model."""

import random
from dataclasses import dataclass, field

import pytest
from msgspec.structs import replace

from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import ChannelChanges, Visibility
from buzz_core.protocol.chat.media import Descriptor
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import members


@dataclass
class Room:
    id: str
    owner: object
    members: set
    private: bool
    deleted: bool = False
    posts: list = field(default_factory=list)
    listeners: dict = field(default_factory=dict)
    """For each peer, its subscription and what that is owed."""

    def admits(self, peer):
        return not self.deleted and (peer in self.members or not self.private)


class World:
    def __init__(self, relay, peers, seed):
        self.relay, self.peers, self.random = relay, peers, random.Random(seed)
        self.rooms, self.owed, self.files = [], [], {}
        self.seen = self.withheld = 0

    async def step(self):
        peer, other = self.random.sample(self.peers, 2)
        moves = [self.post] * 5 + [self.add, self.remove, self.listen, self.read] * 2
        moves += [self.join, self.toggle, self.retract, self.delete, self.create]
        move = self.random.choice(moves) if len(self.rooms) > 2 else self.create
        await move(peer, other, self.random.choice(self.rooms or [None]))

    async def attempt(self, peer, template, allowed):
        accepted, reason = await peer.submit(template)
        assert accepted == bool(allowed), reason
        return accepted

    async def create(self, peer, other, _):
        if self.random.random() < 0.25:
            dm = await peer.open_dm(other)
            if dm not in [room.id for room in self.rooms]:
                self.rooms.append(Room(dm, None, {peer, other}, True))
        else:
            private = self.random.random() < 0.6
            self.rooms.append(Room(await peer.create(private=private), peer, {peer}, private))

    async def post(self, peer, other, room):
        roots = [post for post in room.posts if not Thread.of(post)]
        thread = (
            Thread.under(self.random.choice(roots).id)
            if roots and self.random.random() < 0.3
            else None
        )
        template = messages.post(room.id, "needle", thread=thread, mentions=[other.key])
        file = None
        if self.random.random() < 0.2:
            file = Descriptor(
                **(await self.relay.upload(peer.identity, b"-%d" % len(self.files)))[1]
            )
            template = replace(template, content=f"needle {file.url}")
        event = peer.identity.sign(template)
        if file:
            self.files[file.url] = (peer, event)
        if await self.attempt(peer, event, room.admits(peer)):
            room.posts.append(event)
            for owed in room.listeners.values():
                owed.append(event)

    async def retract(self, peer, _, room):
        if room.posts:
            post = self.random.choice(room.posts)
            if await self.attempt(
                peer, messages.retract(post.id), room.admits(peer) and post.pubkey == peer.key
            ):
                room.posts.remove(post)
                self.files = {
                    url: (None if linking == post else uploader, linking)  # The file is erased.
                    for url, (uploader, linking) in self.files.items()
                }

    async def join(self, peer, _, room):
        if await self.attempt(peer, members.join(room.id), room.admits(peer)):
            room.members.add(peer)

    async def add(self, peer, other, room):
        if await self.attempt(
            peer, members.add(room.id, other.key), room.admits(peer) and room.owner
        ):
            room.members.add(other)

    async def remove(self, peer, other, room):
        actor = self.random.choice([other, peer, room.owner or peer])
        allowed = room.owner and not room.deleted and other in room.members - {room.owner}
        if await self.attempt(
            actor, members.remove(room.id, other.key), allowed and actor in (other, room.owner)
        ):
            room.members.remove(other)
            room.listeners.pop(other, None)

    async def toggle(self, peer, _, room):
        change = ChannelChanges(visibility=Visibility.OPEN if room.private else Visibility.PRIVATE)
        if await self.attempt(
            room.owner or peer, change.command(room.id), room.owner and not room.deleted
        ):
            room.private = not room.private
            room.listeners = {p: owed for p, owed in room.listeners.items() if room.admits(p)}

    async def delete(self, peer, _, room):
        if await self.attempt(
            peer, channels.delete(room.id), peer is room.owner and not room.deleted
        ):
            room.deleted = True

    async def listen(self, peer, _, room):
        if peer not in room.listeners:
            id_, stored = await peer.subscribe({"kinds": [9], "#h": [room.id], "limit": 0})
            assert (stored == []) == room.admits(peer)
            self.owed.append((peer, id_, owed := []))
            if stored == []:
                room.listeners[peer] = owed

    async def read(self, peer, *_):
        everything = {post for room in self.rooms for post in room.posts}
        visible = {post for room in self.rooms if room.admits(peer) for post in room.posts}
        self.seen += len(visible)
        self.withheld += len(everything - visible)
        ids = [room.id for room in self.rooms]

        async def over_http(wanted):
            return {e for e in await self.relay.query(peer.identity, wanted) if e.kind == 9}

        for wanted in (
            {"kinds": [9]},
            {"kinds": [9], "#h": ids},
            {"ids": [post.id for post in everything] + ["0" * 64]},
            {"kinds": [9], "authors": [each.key for each in self.peers]},
            {"kinds": [9], "#p": [each.key for each in self.peers]},
            {"kinds": [9], "search": "needle"},
        ):
            assert set(await peer.read(wanted)) == await over_http(wanted) == visible, wanted
            await peer.send("COUNT", "n", wanted)
            counted = (await self.relay.http(peer.identity, "POST", "/count", [wanted]))[1]
            assert (await peer.expect("COUNT"))[2] == counted == {"count": len(visible)}

        feed = {"#p": [peer.key], "limit": 100}
        assert await over_http(feed | {"feed_types": ["activity"]}) == visible
        mentions = {post for post in visible if post.value("p") == peer.key}
        assert await over_http(feed | {"feed_types": ["mentions"]}) == mentions
        for room in self.rooms:
            window = await self.relay.query(
                peer.identity, {"kinds": [9], "#h": [room.id], "top_level": True}
            )
            assert bool(window) == room.admits(peer)
            assert set(window[:-1]) == {
                post for post in visible & {*room.posts} if not Thread.of(post)
            }
        for root in {thread.root for post in everything if (thread := Thread.of(post))}:
            replies = await over_http({"kinds": [9], "#e": [root], "depth_limit": 9})
            assert replies == {post for post in visible if post.value("e") == root}
        for url, (uploader, post) in self.files.items():
            status, *_ = await self.relay.download(peer.identity, url)
            assert (status == 200) == (peer is uploader or post in visible)
        listed = {
            channels.id_of_record(record) for record in await peer.read({"kinds": [39000, 39002]})
        }
        assert listed == {room.id for room in self.rooms if room.admits(peer)}


@pytest.mark.parametrize("seed", range(8))
async def test_every_read_path_agrees_with_the_model(relay, seed):
    world = World(relay, [await relay.peer() for _ in range(4)], seed)
    for _ in range(160):
        await world.step()
    for peer in world.peers:
        await world.read(peer)
    for peer, subscription, owed in world.owed:
        assert await peer.live(subscription) == owed
    assert world.seen and world.withheld
