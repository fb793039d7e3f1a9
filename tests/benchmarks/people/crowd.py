"""People who hold the subscriptions of a real client, and send what an idle one does.

The subscriptions are recorded from a `Workspace`, so that they cannot drift from the product's.
"""

import asyncio
import json
import random
import statistics
import time
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial
from itertools import count
from unittest.mock import patch

from buzz_core.client.identity import Identity
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import Keys
from buzz_core.protocol.chat import channels, messages, presence
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.people import members, profiles, roster
from tests.benchmarks.figures import tree_cpu_seconds
from tests.benchmarks.relay.client import connections, event_frame, frame
from tests.support.relay import agent_of

AGENTS = 50
TEAM = 20
MESSAGES_PER_SECOND = 20
CHANGES_PER_SECOND = 2
SECONDS = presence.HEARTBEAT_SECONDS
_AT_ONCE = 100
_PING_SECONDS = 20
_PING = frame(b"ping", 0x89)


def _status(keys, status=PresenceStatus.ONLINE):
    return event_frame(presence.announce(status), keys)


async def _for_each(numbers, work):
    results = []
    for start in range(0, len(numbers), _AT_ONCE):
        results += await asyncio.gather(*map(work, numbers[start : start + _AT_ONCE]))
    return results


class Crowd:
    """All are in #general, and in a channel of `TEAM`. Fifty agents are online beside them."""

    def __init__(self, size):
        self.owner = Keys.generate()
        self.people = [self.owner, *(Keys.generate() for _ in range(size - 1))]
        self.general = channels.new_id()
        self.teams = [channels.new_id() for _ in range(size // TEAM)]
        self.sockets, self.agents = [], []
        self.requests = Counter()
        """What the real client has asked over HTTP, by path."""

    async def arrive(self, addresses, stack: AsyncExitStack):
        """People take the addresses in turn."""
        connects = [
            await stack.enter_async_context(connections(x, logs_in=True)) for x in addresses
        ]
        await self._enrol(connects[0], 0)
        await _for_each(range(1, len(self.people)), partial(self._enrol, connects[0]))
        frames = await self._record(addresses[0], stack)

        async def come_online(number):
            keys = self.people[number]
            socket = await connects[number % len(connects)](keys)
            await socket.publish_all([_status(keys)], 1)
            for text in frames:
                own = text.replace(self.owner.public, keys.public)
                own = own.replace(self.teams[0], self.team_of(number))
                await socket.request(frame(own.encode()))
            return socket

        self.sockets = await _for_each(range(len(self.people)), come_online)

    def team_of(self, number):
        return self.teams[number // TEAM]

    async def _enrol(self, connect, number):
        keys, commands = self.people[number], [profiles.describe(f"Person {number}")]
        if number == 0:
            commands += (roster.add(each.public) for each in self.people[1:])
            commands += self._filled(self.general, self.people)
        if number % TEAM == 0:
            commands += self._filled(self.team_of(number), self.people[number : number + TEAM])
        socket = await connect(keys)
        for start in range(0, len(commands), 500):
            await socket.publish_all(
                [event_frame(x, keys) for x in commands[start : start + 500]], 128
            )
        socket.transport.close()

    def _filled(self, channel, people):
        added = (members.add(channel, keys.public) for keys in people[1:])
        return [Channel(channel, f"channel {channel}").create(), *added]

    async def _record(self, address, stack):
        for number in range(AGENTS):
            identity = agent_of(Identity(self.owner))
            socket = await stack.enter_async_context(Connection.open(address, identity, False))
            await socket.publish(identity.sign(profiles.describe(f"Agent {number}")))
            self.agents.append((socket, identity))
            await self._renew_agent(number)
        frames, round_trip, post = {}, Connection._round_trip, HttpClient.post

        def recording(connection, key, *parts):
            if parts[0] == "REQ":
                frames[key] = json.dumps(parts)
            return round_trip(connection, key, *parts)

        def counting(http, path, *arguments, **options):
            self.requests[path] += 1
            return post(http, path, *arguments, **options)

        stack.enter_context(patch.object(HttpClient, "post", counting))
        with patch.object(Connection, "_round_trip", recording):
            began = time.perf_counter()
            workspace = await stack.enter_async_context(
                Workspace.open(address, Identity(self.owner))
            )
            await workspace.client.wait_for_first_sync()
            self.connect_seconds = time.perf_counter() - began
        return list(frames.values())

    async def _renew_agent(self, number):
        socket, identity = self.agents[number]
        await socket.publish(identity.sign(presence.announce(PresenceStatus.ONLINE)))

    async def idle(self, processes):
        """Run for one heartbeat. Return the processes' share of a core, and delivery times."""
        chance, plan, delays = random.Random(0), [], []
        for socket in self.sockets:
            plan.append((chance.uniform(0, SECONDS), socket.transport.write, _status(socket.keys)))
            for at in (chance.uniform(0, _PING_SECONDS) + x for x in (0, _PING_SECONDS)):
                plan.append((at, socket.transport.write, _PING))
        for socket in chance.choices(self.sockets, k=SECONDS * CHANGES_PER_SECOND):
            away = _status(socket.keys, PresenceStatus.AWAY)
            plan.append((chance.uniform(0, SECONDS), socket.transport.write, away))
        await asyncio.gather(*map(self._renew_agent, range(AGENTS)))
        loop, asked = asyncio.get_running_loop(), self.requests.total()
        before, began = sum(map(tree_cpu_seconds, processes)), loop.time()
        for at, write, data in plan:
            if at < SECONDS:
                loop.call_at(began + at, write, data)
        for turn in count():
            await asyncio.sleep(began + turn / MESSAGES_PER_SECOND - loop.time())
            if loop.time() >= began + SECONDS:
                break
            first = chance.randrange(len(self.teams)) * TEAM
            delays.append(
                await self.deliver(self.team_of(first), self.sockets[first : first + TEAM])
            )
        share = (sum(map(tree_cpu_seconds, processes)) - before) / (loop.time() - began)
        assert self.requests.total() == asked, "a real client polls, and the crowd does not"
        return share, statistics.median(delays), statistics.quantiles(delays, n=20)[-1]

    async def deliver(self, channel, sockets):
        """Return the milliseconds until each of them has a message from the first."""
        message = messages.post(channel, "How is it going?").sign(sockets[0].keys)
        arrived, waiting = asyncio.Event(), set(sockets)

        def receive(socket, data):
            if message.id.encode() + b'","pubkey' in data:
                waiting.discard(socket)
                if not waiting:
                    arrived.set()
            type(socket).data_received(socket, data)

        for socket in sockets:
            socket.data_received = partial(receive, socket)
        began = time.perf_counter()
        await sockets[0].send(frame(b'["EVENT",' + message.to_json() + b"]"))
        await asyncio.wait_for(arrived.wait(), 30)
        return (time.perf_counter() - began) * 1000
