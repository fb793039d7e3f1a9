"""A sound server with null devices, speech from the real models, and a peer that talks."""

import asyncio
import os
import re
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from websockets.exceptions import ConnectionClosed

from buzz_core.huddle import models, spoken_text
from buzz_core.huddle.audio import codec
from buzz_core.huddle.audio.codec import RATE, Decoder, Encoder
from buzz_core.huddle.speech import synthesizer
from buzz_core.huddle.speech.recognizer import Recognizer
from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import AudioFlags
from tests.support import huddles
from tests.support.waiting import until

_RAW = ("--raw", "--format=s16le", f"--rate={RATE}", "--channels=1", "--latency-msec=10")
_PIPE = asyncio.subprocess.PIPE


def tone(hertz, seconds=1):
    return (8000 * np.sin(2 * np.pi * hertz * np.arange(seconds * RATE) / RATE)).astype(np.int16)


def pitch_of(samples):
    """The strongest frequency, or 0 if there is hardly a sound."""
    if codec.level_of(samples) < codec.AUDIBLE:
        return 0
    return round(np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples), -1)


@cache
def _synthesizer(voice):
    return synthesizer.Synthesizer(*models.files_of(models.of_voice(voice), print))


@cache
def _recognizer():
    return Recognizer(*models.files_of(models.RECOGNIZER, print))


@cache
def speech_of(text, voice="ljspeech"):
    """The same samples each time, since the voice's randomness is off."""
    with patch.multiple(synthesizer, _NOISE=0, _TIMING_NOISE=0):
        phrases = spoken_text.phrases_of(text)
        return np.concatenate([_synthesizer(voice).speak(each, RATE) for each in phrases])


async def speech(text, voice="ljspeech"):
    return await asyncio.to_thread(speech_of, text, voice)


def text_of(samples):
    at_16_khz = samples[: len(samples) // 3 * 3].reshape(-1, 3).mean(axis=1).astype(np.int16)
    return _recognizer().transcribe(at_16_khz)


def has_sentence(text, sentence):
    """Whether most of its letters stand together in the text.

    The product's voices vary at random, so "database" may be recognised as "data base".
    """
    letters, wanted = (re.sub("[^a-z]", "", each.lower()) for each in (text, sentence))
    stretches = (letters[start : start + len(wanted)] for start in range(len(letters)))
    return any(SequenceMatcher(None, each, wanted).ratio() >= 0.7 for each in stretches)


async def is_said_in(samples, sentence):
    return has_sentence(await asyncio.to_thread(text_of, samples), sentence)


class SoundServer:
    """PulseAudio. What is played into `mouth` comes out of the default microphone."""

    def __init__(self, folder):
        self.address = f"unix:{folder}/socket"
        self._folder = folder
        self._variables = {"PATH": os.environ["PATH"], "PULSE_SERVER": self.address}
        self._variables |= dict.fromkeys(("HOME", "XDG_RUNTIME_DIR"), folder)
        self._process = None

    async def start(self):
        sink = f"module-null-sink rate={RATE} channels=1 norewinds=1"
        modules = (
            f"{sink} sink_name=ears sink_properties=device.description=Ears",
            f"{sink} sink_name=mouth sink_properties=device.description=Mouth",
            "module-remap-source master=mouth.monitor source_name=microphone "
            "source_properties=device.description=Microphone",
            f"module-native-protocol-unix auth-anonymous=1 socket={self._folder}/socket",
        )
        self._process = await self._spawn(
            *("pulseaudio", "-n", "--exit-idle-time=-1", "--disable-shm", "--use-pid-file=no"),
            *(f"--load={each}" for each in modules),
        )
        await until(lambda: self.control("set-default-source", "microphone"))
        await self.control("set-default-sink", "ears")

    async def stop(self):
        if self._process.returncode is None:
            self._process.kill()
        await self._process.wait()
        Path(self._folder, "socket").unlink(missing_ok=True)

    async def control(self, *arguments):
        process = await self._spawn("pactl", *arguments, stdout=asyncio.subprocess.DEVNULL)
        return await process.wait() == 0

    async def play(self, samples):
        process = await self._spawn("pacat", "--device=mouth", *_RAW, stdin=_PIPE)
        try:
            await process.communicate(samples.tobytes())
        finally:
            with suppress(ProcessLookupError):
                process.kill()

    @asynccontextmanager
    async def recording(self, device="ears"):
        process = await self._spawn("parec", f"--device={device}.monitor", *_RAW, stdout=_PIPE)
        recorded = Recording()

        async def read():
            with suppress(asyncio.IncompleteReadError):
                while True:
                    recorded.add(np.frombuffer(await process.stdout.readexactly(960), np.int16))

        reading = asyncio.create_task(read())
        try:
            yield recorded
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.gather(reading, process.wait())

    def _spawn(self, *command, **streams):
        quiet = asyncio.subprocess.DEVNULL
        return asyncio.create_subprocess_exec(
            *command, env=self._variables, stderr=quiet, **streams
        )


@asynccontextmanager
async def sound_server():
    with tempfile.TemporaryDirectory(prefix="pulse") as folder:  # A socket's path must be short.
        server = SoundServer(folder)
        try:
            await server.start()
            yield server
        finally:
            await server.stop()


class Recording:
    def __init__(self):
        self.parts = []
        """Each with the time at which it came."""

    def add(self, samples):
        self.parts.append((time.perf_counter(), samples))

    @property
    def samples(self):
        return np.concatenate([codec.SILENCE[:0], *(part for _, part in self.parts)])

    @property
    def seconds(self):
        return sum(len(part) for _, part in self.parts) / RATE

    @property
    def pitch(self):
        return pitch_of(np.concatenate([codec.SILENCE, *(x for _, x in self.parts[-25:])]))

    def sounds(self):
        return [at for at, part in self.parts if codec.level_of(part) > codec.AUDIBLE]


@asynccontextmanager
async def repeating(action):
    """A busy machine may garble live audio, so a test goes on until it has come through."""

    async def repeat():
        while True:
            await action()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Talker:
    """A peer with Opus and nothing else, as one of Buzz's own clients is."""

    def __init__(self, peer, version):
        self.keys = {x["peer_index"]: x["pubkey"] for x in peer.welcome["peers"]}
        self.flags = set()
        self._peer, self._version = peer, version
        self._encoder, self._sequence = Encoder(), 0
        self._decoders, self._heard = {}, {}

    def heard(self, key):
        return self._heard.setdefault(key, Recording())

    async def play(self, samples, is_lost=lambda: False):
        """Return when its last sound was sent. A pause follows that."""
        due = ended = time.perf_counter()
        for frame in (*codec.frames_of(samples), *[codec.SILENCE] * 35):
            due = max(due + codec.FRAME_SECONDS, time.perf_counter() - 0.1)
            await asyncio.sleep(due - time.perf_counter())
            opus, level = self._encoder.encode(frame), codec.level_of(frame)
            self._sequence += 1
            if not is_lost():
                header = (self._version, self._sequence, level, AudioFlags.NONE)
                await self._peer.socket.send(huddle_audio.pack(opus, *header))
            ended = time.perf_counter() if level > codec.AUDIBLE else ended
        return ended

    async def say(self, text, voice="ljspeech"):
        return await self.play(await speech(text, voice))

    async def hears(self, key, sentence):
        async def has_heard():
            is_said = await is_said_in(self.heard(key).samples[-20 * RATE :], sentence)
            await asyncio.sleep(0 if is_said else 1)  # Each try is costly.
            return is_said

        await until(lambda: self.heard(key).sounds(), lambda: "it made no sound")
        await until(has_heard, lambda: f"it said: {text_of(self.heard(key).samples)}")

    async def leave(self):
        await self._peer.say(type="leave")

    async def listen(self):
        with suppress(ConnectionClosed):
            while True:
                data = await self._peer.next()
                if isinstance(data, bytes):
                    frame = huddle_audio.unpack(data, self._version)
                    decoder = self._decoders.setdefault(frame.peer_index, Decoder())
                    self.flags.add(frame.flags)
                    samples = decoder.decode(frame.opus, frame.sequence)
                    self.heard(self.keys[frame.peer_index]).add(samples)
                elif data["type"] == "joined":
                    self.keys = {x["peer_index"]: x["pubkey"] for x in data["peers"]}
                elif data["type"] == "left":
                    del self.keys[data["peer_index"]]


async def talker(relay, room, identity, version=2):
    peer = Talker(await huddles.join(relay, room, identity, version), version)
    relay.clients.callback(asyncio.create_task(peer.listen()).cancel)
    return peer


@asynccontextmanager
async def attending(call):
    running = asyncio.create_task(call.run())
    try:
        await until(
            lambda: running.done() or (call.is_connected and call.conversation and call.devices)
        )
        assert not running.done(), running.result()
        yield running
    finally:
        running.cancel()
        await asyncio.wait([running])
