"""A huddle's frames, as a client and the relay read them. Needs the extra `speech`.

An input is several frames with `_NEXT` between them. One that starts with `{` is a control frame.
"""

from contextlib import suppress

import msgspec
import numpy as np

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.huddle.audio import codec
from buzz_core.huddle.audio.jitter import Mixer
from buzz_core.huddle.audio.room_socket import RoomSocket
from buzz_core.huddle.ipc import Join
from buzz_core.nostr import Keys, Template
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import (
    AudioFlags,
    AudioFrame,
    Auth,
    ListedPeer,
    PeerEntry,
    RelayControl,
)
from relay.server.huddles import routes

_NEXT = b"\n\n\n"
_ME, _OTHER = PeerEntry("a" * 64, 0, 0), PeerEntry("b" * 64, 1, 0)
_JOIN = Join("ws://relay.example", _ME.pubkey, "room", None)
_OPUS = codec.Encoder().encode((np.sin(np.arange(codec.FRAME) / 9) * 9000).astype(np.int16))


def _call(version: int) -> bytes:
    controls = (
        huddle_audio.Error("another version", "upgrade_required", pinned_version=version),
        huddle_audio.Challenge("1234"),
        huddle_audio.Joined(_ME.pubkey, 0, 0, 1, (_ME, _OTHER)),
    )
    audio = (
        huddle_audio.prefix(_OTHER, version)
        + huddle_audio.pack(_OPUS, version, sequence, -20, AudioFlags.FROM_TEXT)
        for sequence in (1, 3)
    )
    left = msgspec.json.encode(huddle_audio.Left(_OTHER.pubkey, 1, 0, 2))
    return _NEXT.join((*map(msgspec.json.encode, controls), *audio, left))


_LOGIN = Template(22242, "", (("auth", _ME.pubkey, "kind=9&created_at<5", "c" * 128),))
SEEDS = (
    *map(_call, huddle_audio.VERSIONS),
    msgspec.json.encode(Auth(_LOGIN.sign(Keys.generate()), None, 2)) + _NEXT + b'{"type":"leave"}',
)


def check(data: bytes) -> None:
    decoder, mixer = codec.Decoder(), Mixer()

    def play(sender: ListedPeer, frame: AudioFrame) -> None:
        samples = decoder.decode(frame.opus, frame.sequence)
        codec.level_of(samples)
        mixer.put(sender, samples)
        assert len(mixer.take()) == codec.FRAME

    room = RoomSocket(_JOIN, json_text.encode, play)
    for frame in data.split(_NEXT):
        if not frame.startswith(b"{"):
            room._take_audio(frame)
            continue
        text = frame.decode(errors="replace")
        if control := json_text.decode_or_none(text, RelayControl):
            (room._outcome_of if control.type == "error" else room._take_control)(control)
        routes._is_leave(text)
        if login := json_text.decode_or_none(text, Auth):
            with suppress(InvalidInput):
                Attestation.carried_by(login.event)
