"""The frames of a huddle's audio socket."""

import asyncio
import socket

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from buzz_core.nostr import nip42
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import PeerEntry
from relay import limits
from relay.huddle_state import Huddle, HuddlePeer
from tests.support.huddles import HEADER, AudioPeer, join, knock, start
from tests.support.relay import person


@pytest.fixture
async def room(relay):
    ada = await relay.peer()
    return await start(ada, await ada.create())


@pytest.mark.parametrize(("version", "prefix"), [(1, b"\1"), (2, b"\1"), (3, b"\1\0")])
async def test_a_frame_reaches_everyone_else_behind_its_senders_index(relay, room, version, prefix):
    first, speaker, last = [await join(relay, room, person(), version) for _ in range(3)]
    longest = bytes(limits.AUDIO_FRAME_BYTES)
    for dropped in (b"" if version == 1 else HEADER, longest + b"x", "{", '{"type":"other"}'):
        await speaker.socket.send(dropped)
    for frame in (HEADER + b"opus", longest):
        await speaker.socket.send(frame)
        assert [await first.audio(), await last.audio()] == [prefix + frame] * 2
    await first.speak(b"answer")
    assert (await speaker.audio()).endswith(b"answer")


async def test_the_first_peer_fixes_the_version_and_full_outranks_that(relay, room):
    async def refusal(version):
        audio, answer = await knock(relay, room, person(), version)
        assert await audio.rest() == [] and audio.socket.close_code == 1008
        return {name: value for name, value in answer.items() if name not in ("type", "message")}

    await join(relay, room, person(), 2)
    for version in (0, 4):
        assert await refusal(version) == {"code": "unsupported_version", "current_version": 3}
    versions = {"pinned_version": 2, "requested_version": 3}
    assert await refusal(3) == {"code": "upgrade_required", **versions}
    for _ in range(24):
        await join(relay, room, person())
    assert await refusal(3) == {"code": "room_full"}


async def test_one_key_can_have_two_sockets(relay, room):
    me = person()
    captions, microphone = await join(relay, room, me), await join(relay, room, me)
    await microphone.speak(b"hello")
    assert await captions.audio() == bytes([microphone.index]) + HEADER + b"hello"


def test_indexes_rotate_past_those_in_use_and_the_epoch_rises():
    stayer = HuddlePeer(PeerEntry("stayer", 0, 0), "", 0)
    huddle = Huddle("room", "parent", "creator", "", {"a": stayer}, turn=254)
    assert huddle.next_entry("key") == (PeerEntry("key", 254, 0), 255)
    huddle = Huddle("room", "parent", "creator", "", {"a": stayer}, turn=255)
    assert huddle.next_entry("key") == (PeerEntry("key", 1, 1), 257)
    assert Huddle("", "", "", "", turn=255 * 256).next_entry("key")[0] == PeerEntry("key", 0, 0)


@pytest.mark.parametrize("fault", ["challenge", "relay", "text", "binary", "silence"])
async def test_a_wrong_login_is_refused(relay, room, fault, monkeypatch):
    opening = connect(relay.address.websocket + huddle_audio.path_of(room), proxy=None)
    if fault == "silence":
        monkeypatch.setattr(limits, "AUTH_SECONDS", 1)
    audio = AudioPeer(await relay.clients.enter_async_context(opening))
    challenge = (await audio.next())["challenge"]
    answers = {
        "challenge": nip42.answer("other", relay.address),
        "relay": nip42.answer(challenge, RelayAddress("example.org", 80)),
    }
    if fault in answers:
        event = person().sign(answers[fault]).to_json().decode()
        await audio.socket.send(f'{{"type":"auth","event":{event}}}')
    elif fault != "silence":
        await audio.socket.send("[" * 5000 if fault == "text" else HEADER + b"opus")
    assert await audio.rest() == [{"type": "error", "message": "auth failed"}]


async def test_a_stalled_listener_loses_audio_and_delays_nobody(relay, room):
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    raw.connect((relay.address.host, relay.address.port))
    stalled = await join(relay, room, person(), sock=raw)
    stalled.socket.transport.pause_reading()
    speaker, listener = await join(relay, room, person()), await join(relay, room, person())
    for number in range(400):
        opus = number.to_bytes(2) * 500
        await speaker.speak(opus)
        assert (await listener.audio()).endswith(opus)

    await speaker.say(type="leave")

    stalled.socket.transport.resume_reading()
    frames = []
    while not (isinstance(frame := await stalled.next(), dict) and frame["type"] == "left"):
        frames.append(frame)
    assert 0 < sum(isinstance(each, bytes) for each in frames) < 100


async def test_a_flood_is_cut_to_a_burst(relay, room):
    speaker, listener = await join(relay, room, person()), await join(relay, room, person())

    async def count():
        heard = 0
        while isinstance(await listener.next(), bytes):
            heard += 1
        return heard

    counting = asyncio.create_task(count())
    for _ in range(20_000):
        await speaker.speak(b"x")
    await speaker.say(type="leave")
    assert 0 < await counting < 10_000


async def test_audio_sockets_are_counted_apart_from_requests(relay, room, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_REQUESTS", 1)
    monkeypatch.setattr(limits, "HUDDLE_SOCKETS", 1)
    await join(relay, room, person())
    assert await relay.query(person(), {"kinds": [9]}) == []
    with pytest.raises(InvalidStatus, match="503"):
        await join(relay, room, person())
