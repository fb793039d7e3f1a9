"""Turn texts into speech, and give it out at the pace at which it is heard."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from buzz_core.huddle import models, spoken_text
from buzz_core.huddle.audio.codec import FRAME_SECONDS, RATE, Samples, frames_of
from buzz_core.huddle.audio.model_thread import ModelThread
from buzz_core.huddle.ipc import Report, Voice

if TYPE_CHECKING:
    from buzz_core.huddle.speech.synthesizer import Synthesizer

_MAX_TEXTS = 8
_MAX_WAIT_SECONDS = 30
"""For a pause to speak in. After that the talk has moved on."""
_MAX_LATE_SECONDS = 0.1


class SpeechQueue:
    def __init__(
        self,
        report: Callable[[Report], None],
        send: Callable[[Samples], None],
        may_begin: Callable[[], bool],
    ) -> None:
        self.is_speaking = False
        self._report, self._send, self._may_begin = report, send, may_begin
        self._voice: Voice | None = None
        self._synthesizer: ModelThread[Synthesizer] | None = None
        self._texts: deque[str] = deque(maxlen=_MAX_TEXTS)
        self._has_texts = asyncio.Event()
        self._current: asyncio.Task[None] | None = None

    def use(self, voice: Voice | None) -> None:
        has_failed = self._synthesizer and self._synthesizer.has_failed
        if voice and (voice != self._voice or has_failed):
            self._voice, load = voice, partial(_load, voice.pitch)
            self._synthesizer = ModelThread(models.of_voice(voice.name), load, self._report)

    def say(self, text: str) -> None:
        self.use(self._voice)
        self._texts.append(text)
        self._has_texts.set()

    def interrupt(self) -> None:
        """Drop the rest of what is being said, and all that was to follow it."""
        if self.is_speaking and self._current:
            self._texts.clear()
            self._current.cancel()

    async def run(self) -> None:
        while await self._has_texts.wait():
            self._has_texts.clear()
            while self._texts:
                self._current = asyncio.create_task(self._speak(self._texts.popleft()))
                await asyncio.wait([self._current])
                self.is_speaking = False
                if not self._current.cancelled():
                    self._current.result()

    async def _speak(self, text: str) -> None:
        """Later phrases are synthesized while the first is played."""
        parts = [asyncio.create_task(self._synthesize(x)) for x in spoken_text.phrases_of(text)]
        try:
            await asyncio.gather(*parts[:1])
            deadline = time.monotonic() + _MAX_WAIT_SECONDS
            while not self._may_begin():
                if time.monotonic() > deadline:
                    return
                await asyncio.sleep(FRAME_SECONDS)
            self.is_speaking, due = True, 0.0
            for part in parts:
                for frame in await part:
                    now = time.monotonic()
                    due = now if now - due > _MAX_LATE_SECONDS else due + FRAME_SECONDS
                    await asyncio.sleep(due - now)
                    self._send(frame)
        finally:
            for part in parts:
                part.cancel()

    async def _synthesize(self, phrase: str) -> list[Samples]:
        if self._synthesizer is None:
            return []
        samples = await self._synthesizer.call(lambda model: model.speak(phrase, RATE))
        return [] if samples is None else frames_of(samples)


def _load(pitch: float, paths: list[Path]) -> "Synthesizer":
    from buzz_core.huddle.speech.synthesizer import Synthesizer  # Late: sound must not wait for it.

    settings, model = paths
    return Synthesizer(settings, model, pitch)
