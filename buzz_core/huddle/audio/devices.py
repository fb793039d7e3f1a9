"""Keep a microphone and a speaker open, through whatever is plugged in or pulled out."""

import asyncio
import time
from array import array
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import miniaudio
import numpy as np
from pywebrtc_audio import AudioProcessor

from buzz_core.huddle.audio.codec import FRAME, RATE, SILENCE, Samples
from buzz_core.huddle.ipc import DeviceChoice, DeviceState
from buzz_core.waiting import wait_for_event

_CHECK_SECONDS = 1
_STALLED_SECONDS = 3
_PERIOD_MILLISECONDS = 20
_MAX_UNMATCHED = 5
"""Played frames that wait for the microphone's. With more, an echo would precede its source."""
_REAL_BACKENDS = [x for x in miniaudio.Backend if x.name not in ("NULL", "CUSTOM")]


class _Stream:
    """A microphone or a speaker."""

    def __init__(self, device_class: Any, callback: Callable[[], Generator[Any, Any, None]]):
        self.used_at = 0.0
        self._device_class, self._callback = device_class, callback
        self._device: Any = None
        self._name = ""

    @property
    def is_open(self) -> bool:
        return self._device is not None

    def is_as_wanted(self, name: str) -> bool:
        is_working = self.is_open and time.monotonic() - self.used_at < _STALLED_SECONDS
        return is_working and self._name == name

    def follow(self, wanted: str, present: dict[str, Any]) -> None:
        """Use the wanted device while it is there, and the default while it is not."""
        name = wanted if wanted in present else ""
        if self.is_as_wanted(name):
            return
        self.close()
        if not present:
            return
        with suppress(miniaudio.MiniaudioError):
            device = self._device_class(
                nchannels=1,
                sample_rate=RATE,
                buffersize_msec=_PERIOD_MILLISECONDS,
                device_id=present.get(name),
                backends=_REAL_BACKENDS,
                app_name="buzz-tui",
            )
            next(callback := self._callback())
            device.start(callback)
            self._device, self._name, self.used_at = device, name, time.monotonic()

    def close(self) -> None:
        if device := self._device:
            self._device = None
            device.close()


class Devices:
    def __init__(
        self,
        next_frame: Callable[[], Samples],
        on_frame: Callable[[Samples], None],
        on_change: Callable[[DeviceState], None],
    ) -> None:
        """`next_frame` is called in the speaker's thread. `on_frame` gets the microphone's."""
        self.state: DeviceState | None = None
        self._next_frame, self._on_frame, self._on_change = next_frame, on_frame, on_change
        self._loop = asyncio.get_running_loop()
        self._choice: DeviceChoice | None = None
        self._is_chosen_anew = asyncio.Event()
        self._microphone = _Stream(miniaudio.CaptureDevice, self._capture)
        self._speaker = _Stream(miniaudio.PlaybackDevice, self._play)
        self._played: deque[Samples] = deque(maxlen=_MAX_UNMATCHED)
        self._processor = AudioProcessor(RATE, echo_cancellation=True, noise_suppression=True)

    @property
    def can_echo(self) -> bool:
        return self._speaker.is_open and not (self._choice and self._choice.has_headphones)

    def choose(self, choice: DeviceChoice | None) -> None:
        if choice != self._choice or self.state is None:
            self._choice = choice
            self._is_chosen_anew.set()

    async def run(self) -> None:
        await self._is_chosen_anew.wait()
        while True:
            self._is_chosen_anew.clear()
            if (state := await asyncio.to_thread(self._check, self._choice)) != self.state:
                self.state = state
                self._on_change(state)
            await wait_for_event(self._is_chosen_anew, _CHECK_SECONDS if self._choice else None)

    def _check(self, choice: DeviceChoice | None) -> DeviceState:
        microphone, speaker, wanted = self._microphone, self._speaker, choice or DeviceChoice()
        is_fine = microphone.is_as_wanted(wanted.microphone) and speaker.is_as_wanted(
            wanted.speaker
        )
        if choice and is_fine and self.state:
            return self.state
        microphones, speakers = _present() if choice else ({}, {})
        speaker.follow(wanted.speaker, speakers)
        microphone.follow(wanted.microphone, microphones)
        return DeviceState((*microphones,), (*speakers,), microphone.is_open, speaker.is_open)

    def _play(self) -> Generator[bytes, int, None]:
        rest = SILENCE[:0]
        wanted = yield b""
        while True:
            self._speaker.used_at = time.monotonic()
            while len(rest) < wanted:
                self._played.append(frame := self._next_frame())
                rest = np.concatenate((rest, frame))
            given, rest = rest[:wanted], rest[wanted:]
            wanted = yield given.tobytes()

    def _capture(self) -> Generator[None, "array[int]", None]:
        rest = SILENCE[:0]
        while True:
            rest = np.concatenate((rest, np.frombuffer((yield), np.int16)))
            self._microphone.used_at = time.monotonic()
            while len(rest) >= FRAME:
                near, rest = rest[:FRAME], rest[FRAME:]
                far = self._played.popleft() if self._played and self.can_echo else SILENCE
                self._loop.call_soon_threadsafe(self._on_frame, self._processor.process(near, far))


def _present() -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ids of the microphones and of the speakers, by name."""
    try:
        found = miniaudio.Devices(_REAL_BACKENDS)
        microphones, speakers = found.get_captures(), found.get_playbacks()
    except miniaudio.MiniaudioError:
        return {}, {}
    return {x["name"]: x["id"] for x in microphones}, {x["name"]: x["id"] for x in speakers}
