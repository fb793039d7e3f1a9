"""Connect the socket, the devices, hearing and speaking, as the program's commands say."""

import asyncio
import time
from collections.abc import Callable

import numpy as np

from buzz_core.huddle import ipc
from buzz_core.huddle.audio import codec
from buzz_core.huddle.audio.codec import Decoder, Encoder, Samples
from buzz_core.huddle.audio.devices import Devices
from buzz_core.huddle.audio.jitter import Mixer
from buzz_core.huddle.audio.room_socket import RoomSocket
from buzz_core.huddle.audio.speech_listener import MICROPHONE, SpeechListener
from buzz_core.huddle.audio.speech_queue import SpeechQueue
from buzz_core.huddle.ipc import Command, Report, Setup
from buzz_core.protocol.chat.huddle_audio import AudioFlags, AudioFrame, ListedPeer

_TICK_SECONDS = 0.1
_SPEAKING_SECONDS = 0.5
"""Someone counts as speaking for this long after their last sound."""
_ECHOES = -42
"""In dBov. What is played more quietly does not come back as words."""
_MAX_DECODERS = 256
_MAX_SILENT_BYTES = 2
_TONE_SECONDS, _TONE_HERTZ, _TONE_PEAK = 0.6, 660, 6000


class AudioEngine:
    def __init__(self, report: Callable[[Report], None], tasks: asyncio.TaskGroup) -> None:
        self._report, self._tasks = report, tasks
        self._setup = Setup()
        self._me = ""
        self._socket: RoomSocket | None = None
        self._encoder = Encoder()
        self._decoders: dict[ListedPeer, Decoder] = {}
        self._mixer = Mixer()
        self._devices = Devices(self._mixer.take, self._on_microphone, report)
        self._hearing = SpeechListener(report)
        self._speech = SpeechQueue(report, self._on_synthesized, self._may_speak)
        self._open_until = self._synthesized_at = self._played_at = 0.0
        self._sounded_at: dict[str, float] = {}
        self._loudest = codec.QUIETEST
        for work in (self._devices.run(), self._hearing.run(), self._speech.run(), self._tick()):
            tasks.create_task(work)

    def obey(self, command: Command) -> None:
        match command:
            case Setup():
                self._set_up(command)
            case ipc.Join():
                self._me = command.key
                self._socket = RoomSocket(command, self._report, self._on_audio)
                self._tasks.create_task(self._attend(self._socket))
            case ipc.Login(event) if self._socket:
                self._socket.log_in(event)
            case ipc.OpenMicrophone(seconds):
                self._open_until = time.monotonic() + seconds
            case ipc.Say(text):
                self._speech.say(text)
            case ipc.PlayTone():
                self._mixer.play(_tone())

    async def leave(self) -> None:
        if self._socket:
            await self._socket.leave()

    @property
    def _is_microphone_open(self) -> bool:
        return not self._setup.is_muted or time.monotonic() < self._open_until

    def _set_up(self, setup: Setup) -> None:
        before, self._setup = self._setup, setup
        self._devices.choose(setup.devices)
        if setup.voice != before.voice:
            self._speech.use(setup.voice)
        if setup.transcribes > before.transcribes or setup.transcribes_me > before.transcribes_me:
            self._hearing.prepare()

    async def _attend(self, socket: RoomSocket) -> None:
        self._report(await socket.run())

    def _on_audio(self, sender: ListedPeer, frame: AudioFrame) -> None:
        if sender not in self._decoders:
            if len(self._decoders) == _MAX_DECODERS:
                self._decoders.clear()
            self._decoders[sender] = Decoder()
        samples = self._decoders[sender].decode(frame.opus, frame.sequence)
        if (level := codec.level_of(samples)) > codec.AUDIBLE:
            self._sounded_at[sender.pubkey] = time.monotonic()
        has_speaker = self._devices.state and self._devices.state.has_speaker
        if has_speaker and sender.pubkey != self._me:  # My other machine speaks what I type.
            self._mixer.put(sender, samples)
            self._played_at = time.monotonic() if level > _ECHOES else self._played_at
        if AudioFlags.FROM_TEXT in frame.flags:
            self._synthesized_at = time.monotonic()
        elif self._setup.transcribes:
            self._hearing.add(sender, sender.pubkey, frame.opus, frame.sequence, frame.flags)
            if self._setup.gives_way and self._hearing.is_anyone_speaking:
                self._speech.interrupt()

    def _on_microphone(self, frame: Samples) -> None:
        if self._socket is None:
            self._loudest = max(self._loudest, codec.level_of(frame))
        elif self._is_microphone_open and not self._speech.is_speaking:
            setup = self._setup
            signs = setup.transcribes_me and self._hearing.can_transcribe
            flags = AudioFlags.SIGNS_REQUESTS if signs else AudioFlags.NONE
            opus = self._send(frame, flags)
            if (signs or setup.transcribes) and self._socket.is_connected:
                is_playing = (
                    self._devices.can_echo
                    and time.monotonic() - self._played_at < _SPEAKING_SECONDS
                )
                self._hearing.add(MICROPHONE, self._me, opus, None, flags, is_overlapped=is_playing)

    def _on_synthesized(self, frame: Samples) -> None:
        self._send(frame, AudioFlags.FROM_TEXT)

    def _send(self, frame: Samples, flags: AudioFlags) -> bytes:
        opus, level = self._encoder.encode(frame), codec.level_of(frame)
        if level > codec.AUDIBLE:
            self._sounded_at[self._me] = time.monotonic()
        if self._socket:
            is_silent = len(opus) <= _MAX_SILENT_BYTES
            self._socket.send(opus, level, flags | AudioFlags.SILENT if is_silent else flags)
        return opus

    def _may_speak(self) -> bool:
        is_taken = time.monotonic() - self._synthesized_at < _SPEAKING_SECONDS
        must_wait = self._setup.gives_way and (is_taken or self._hearing.is_anyone_speaking)
        return bool(self._socket and self._socket.is_connected) and not must_wait

    async def _tick(self) -> None:
        told = ipc.Speaking(frozenset(), is_microphone_open=False)
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._hearing.tick()
            since = time.monotonic() - _SPEAKING_SECONDS
            self._sounded_at = {key: at for key, at in self._sounded_at.items() if at > since}
            speaking = ipc.Speaking(frozenset(self._sounded_at), self._is_microphone_open)
            if speaking != told:
                self._report(told := speaking)
            if self._socket is None:
                self._report(ipc.MicrophoneLevel(self._loudest))
                self._loudest = codec.QUIETEST


def _tone() -> list[Samples]:
    seconds = np.arange(_TONE_SECONDS * codec.RATE) / codec.RATE
    wave = np.sin(2 * np.pi * _TONE_HERTZ * seconds) * np.hanning(len(seconds))
    return codec.frames_of((_TONE_PEAK * wave).astype(np.int16))
