import random

import numpy as np
import pytest

from buzz_core.huddle.audio import codec
from buzz_core.huddle.audio.codec import FRAME, Decoder, Encoder
from buzz_core.huddle.audio.jitter import JitterBuffer, Mixer
from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import AudioFlags, PeerEntry
from tests.support.sound import pitch_of, tone


def frame(value):
    return np.full(FRAME, value, np.int16)


def play(buffer, arrivals):
    """`arrivals` has the frames that come before each take. A gap is `None`."""
    taken = []
    for values in arrivals:
        for value in values:
            buffer.put(frame(value))
        taken.append(None if (got := buffer.take()) is None else got[0])
    return taken


def test_the_header_is_buzzs():
    packed = huddle_audio.pack(b"opus", 2, 65_537, -30, AudioFlags.SILENT)
    assert packed.hex(" ", -1).startswith("00 01 03 c0 03 c0 e2 01") and packed.endswith(b"opus")


@pytest.mark.parametrize("version", huddle_audio.VERSIONS)
def test_a_forwarded_frame_is_read_in_each_version(version):
    before = huddle_audio.prefix(PeerEntry("a" * 64, 7, 3), version)
    sent = before + huddle_audio.pack(b"opus", version, 5, -30, AudioFlags(0x80))
    got = huddle_audio.unpack(sent, version)
    assert (got.peer_index, got.opus, got.epoch) == (7, b"opus", 3 if version == 3 else None)
    assert {huddle_audio.unpack(sent[:n], version) for n in range(len(sent) - 3)} == {None}


def test_lost_packets_are_made_up_also_where_the_number_wraps():
    encoder, decoder, chance = Encoder(), Decoder(), random.Random(1)
    packets = [*enumerate(map(encoder.encode, codec.frames_of(tone(440, 4))), 65_500)]
    kept = [packets[0], *(x for x in packets[1:-1] if chance.random() > 0.1), packets[-1]]
    heard = np.concatenate([decoder.decode(opus, number % 2**16) for number, opus in kept])
    assert len(kept) < 190 and (len(heard), pitch_of(heard)) == (200 * FRAME, 440)


def test_no_packet_raises():
    decoder, chance = Decoder(), random.Random(1)
    packets = (chance.randbytes(chance.randint(1, 300)) for _ in range(500))
    assert max(len(decoder.decode(x, chance.randrange(8))) for x in packets) <= 11 * FRAME


def test_frames_that_come_unevenly_are_played_evenly():
    arrivals = [[1000], [1001], [1002], [], [], [1003, 1004, 1005], [1006], [], [], []]
    assert play(JitterBuffer(), arrivals) == [None, None, *range(1000, 1007), None]


def test_the_delay_grows_after_late_audio_and_shrinks_again():
    buffer = JitterBuffer()
    play(buffer, [[1000]] * 5 + [[]] * 6 + [[1000] * 7])
    assert buffer.delay == 7
    play(buffer, [[1000]] * 3000)
    assert buffer.delay == 2
    play(buffer, [[]] * 100 + [[1000]])  # A pause is no lateness.
    assert buffer.delay == 2


def test_after_a_stall_it_catches_up_in_a_pause_and_drops_no_speech():
    taken = play(JitterBuffer(), [[1000, 1001, *[0] * 6, 1002, 1003]] + [[0]] * 6)
    assert taken[:2] == [1000, 1001] and taken.index(1002) <= 3 and 1003 in taken


def test_a_flood_is_not_held():
    taken = play(JitterBuffer(), [[1000] * 5000] + [[]] * 30)
    assert taken[-5:] == [None] * 5


def test_speakers_are_mixed_and_do_not_wrap_around():
    mixer = Mixer()
    for sender, value in (("a", 100), ("b", 200), ("a", 30_000), ("b", 30_000)) * 2:
        mixer.put(sender, frame(value))
    assert [mixer.take()[0] for _ in range(2)] == [300, 32_767]
