"""The huddles' sockets in this process. They follow each huddle's committed state."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import WSCloseCode, WSMsgType

from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import Joined, Left, PeerEntry
from buzz_core.waiting import wait_for_event
from relay import limits, refusal
from relay.community import Community, CommunityObserver
from relay.effects import huddles as effects
from relay.huddle_state import Huddle
from relay.policy import huddles as policy
from relay.read.visibility import can_enter
from relay.refusal import Refusal
from relay.server.huddles.bridge import AudioBridge
from relay.server.huddles.connection import AudioConnection
from relay.server.send_queue import frame_header
from relay.state import WriteOutcome


class HuddleRooms(CommunityObserver):
    def __init__(self, community: Community) -> None:
        self._community = community
        self._directory = community.directory
        feed = community.feed
        self._process = feed.process if feed else uuid.uuid4().hex
        self._connections: dict[str, dict[str, AudioConnection]] = {}
        """By room, and then by admission id."""
        self._told: dict[str, Huddle] = {}
        """The state of each room that its peers here last heard of."""
        self._changed: set[str] = set()
        """The rooms to check at once."""
        self._wake = asyncio.Event()
        self._healthy_since = time.time()
        self._bridge = AudioBridge(feed, community.keys, self._deliver) if feed else None
        community.observers.append(self)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        checking = asyncio.create_task(self._check_for_ever())
        try:
            yield
        finally:
            checking.cancel()
            await asyncio.wait([checking])
            if self._bridge:
                await self._bridge.stop()

    async def join(self, room: str, connection: AudioConnection, version: int) -> None:
        """Whatever comes of it, call `leave` afterwards."""
        self._connections.setdefault(room, {})[connection.admission] = connection
        effect = partial(effects.join, room, connection.admission, version, self._process)
        await self._community.commit(connection.principal.key, effect)
        if self._bridge:
            self._bridge.start()

    async def leave(self, room: str, connection: AudioConnection, *, is_deliberate: bool) -> None:
        del self._connections[room][connection.admission]
        if not self._connections[room]:
            del self._connections[room]
            self._told.pop(room, None)
        effect = partial(effects.leave, room, connection.admission, is_deliberate=is_deliberate)
        with suppress(Refusal):  # The next check removes it.
            await self._community.commit(connection.principal.key, effect)

    def forward(self, room: str, sender: AudioConnection, frame: bytes) -> None:
        huddle = self._told.get(room)
        if huddle and sender.is_admitted and huddle_audio.has_audio(frame, huddle.version):
            self._deliver(room, sender.admission, frame)
            if self._bridge and not huddle.peers.keys() <= self._connections[room].keys():
                self._bridge.send(room, sender.admission, frame)

    def on_access_change(self, outcome: WriteOutcome) -> None:
        huddle, channel = outcome.huddle, outcome.channel
        if huddle:
            self._tell(huddle)
            self._close_outsiders(huddle)
        changes_anyone = outcome.restriction or outcome.roster is not None
        for each in self._directory.huddles.values() if channel or changes_anyone else ():
            is_concerned = channel and channel.info.id in (each.room, each.parent)
            if is_concerned and policy.is_over(each, self._directory):
                self._changed.add(each.room)
            if is_concerned or changes_anyone:
                self._close_outsiders(each)
        if huddle or self._changed:
            self._wake.set()

    def on_resync(self) -> None:
        for connections in self._connections.values():
            for each in connections.values():
                _ask_to_reconnect(each)
        self._wake.set()

    def _deliver(self, room: str, admission: str, frame: bytes) -> None:
        huddle = self._told.get(room)
        if huddle and (sender := huddle.peers.get(admission)):
            payload = huddle_audio.prefix(sender.entry, huddle.version) + frame
            framed = frame_header(WSMsgType.BINARY, len(payload)) + payload
            for id_, connection in self._connections[room].items():
                if id_ != admission:
                    connection.send_audio(framed)

    def _tell(self, huddle: Huddle) -> None:
        if not (connections := self._connections.get(huddle.room)):
            return
        told, after = self._told.get(huddle.room), huddle.peers
        self._told[huddle.room], before = huddle, told.peers if told else {}
        news: list[Joined | Left] = [
            _left(before[x].entry, huddle) for x in before if x not in after
        ]
        news += (_joined(after[x].entry, huddle) for x in after if x not in before)
        for id_, connection in connections.items():
            if id_ in after:
                # A newcomer hears only of itself, with the list of the others.
                for each in news if connection.is_admitted else [_joined(after[id_].entry, huddle)]:
                    connection.send(each)
                connection.is_admitted = not connection.is_closed
            elif connection.is_admitted and huddle.ended:
                connection.refuse(policy.has_ended())
            elif connection.is_admitted:
                _ask_to_reconnect(connection)

    def _close_outsiders(self, huddle: Huddle) -> None:
        room = self._directory.channel(huddle.room)
        for each in self._connections.get(huddle.room, {}).values():
            if each.is_admitted:
                key = each.principal.key
                why = self._community.why_not_admitted(each.principal)
                why = why or policy.why_not_heard(key, huddle, self._directory)
                if why or not can_enter(key, room):
                    each.refuse(why or policy.not_a_member())

    async def _check_for_ever(self) -> None:
        next_round = 0.0
        while True:
            self._wake.clear()
            huddles, now = self._directory.huddles, time.time()
            due, self._changed = self._changed, set()
            if time.monotonic() >= next_round:
                next_round = time.monotonic() + limits.HUDDLE_CHECK_SECONDS
                due |= {room for room, x in huddles.items() if x.peers or x.ends_at <= now}
            await asyncio.gather(*map(self._check, due))
            await wait_for_event(self._wake, next_round - time.monotonic() if huddles else None)

    async def _check(self, room: str) -> None:
        # Writes keep their order, so whoever joins after this is not yet in the stored huddle.
        admissions = frozenset(self._connections.get(room, ()))
        is_alone = self._bridge is None
        held_here = effects.HeldSockets(self._process, is_alone, admissions, self._healthy_since)
        try:
            await self._community.commit(
                self._community.keys.public, partial(effects.check, room, held_here)
            )
        except Refusal:  # The next round tries again.
            self._healthy_since = time.time()


def _joined(peer: PeerEntry, huddle: Huddle) -> Joined:
    everyone = [each.entry for each in huddle.peers.values()]
    return Joined(peer.pubkey, peer.peer_index, peer.epoch, huddle.revision, everyone)


def _left(peer: PeerEntry, huddle: Huddle) -> Left:
    return Left(peer.pubkey, peer.peer_index, peer.epoch, huddle.revision)


def _ask_to_reconnect(connection: AudioConnection) -> None:
    connection.refuse(refusal.error("the relay fell behind"), WSCloseCode.SERVICE_RESTART)
