"""Opus as Buzz's clients use it: mono, in packets of 20 ms."""

import math

import numpy as np
import opuslib_next
from numpy.typing import NDArray

Samples = NDArray[np.int16]

RATE = 48_000
FRAME_SECONDS = 0.02
FRAME = 960
SILENCE: Samples = np.zeros(FRAME, np.int16)
QUIETEST = -127
AUDIBLE = -50
"""In dBov."""

_BITRATE = 32_000
_EXPECTED_LOSS_PERCENT = 10
_MAX_CONCEALED = 5
_MAX_PACKET_SECONDS = 0.12


def level_of(samples: Samples) -> int:
    """In dBov."""
    power = float(np.mean(np.square(samples / 32768))) if len(samples) else 0
    return max(round(10 * math.log10(power)), QUIETEST) if power else QUIETEST


def frames_of(samples: Samples) -> list[Samples]:
    """The last is filled up with silence."""
    return [*np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)]


class Encoder:
    def __init__(self) -> None:
        self._opus = opuslib_next.Encoder(RATE, 1, "voip")
        self._opus.bitrate = _BITRATE
        self._opus.dtx = 1
        # Each packet then has a coarse copy of the one before.
        self._opus.inband_fec = 1
        self._opus.packet_loss_perc = _EXPECTED_LOSS_PERCENT

    def encode(self, frame: Samples) -> bytes:
        return bytes(self._opus.encode(frame.tobytes(), FRAME))


class Decoder:
    """For one sender. Packets come in order, but a relay drops some for a slow listener."""

    def __init__(self, rate: int = RATE) -> None:
        self._opus = opuslib_next.Decoder(rate, 1)
        self._rate = rate
        self._expected: int | None = None

    def decode(self, packet: bytes, sequence: int | None) -> Samples:
        """What was lost just before it is made up, and comes first. A bad packet gives nothing."""
        lost = 0
        if sequence is not None:
            lost = 0 if self._expected is None else (sequence - self._expected) % 2**16
            self._expected = sequence + 1
        frame, parts = round(self._rate * FRAME_SECONDS), []
        try:
            if 0 < lost <= _MAX_CONCEALED:
                parts.append(self._opus.decode(packet, lost * frame, decode_fec=True))
            parts.append(self._opus.decode(packet, round(self._rate * _MAX_PACKET_SECONDS)))
        except opuslib_next.OpusError:
            parts = []
        return np.frombuffer(b"".join(parts), np.int16)
