"""Follow who is speaking, and turn what they say into text."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from buzz_core.huddle import models
from buzz_core.huddle.audio import utterances
from buzz_core.huddle.audio.codec import Decoder
from buzz_core.huddle.audio.model_thread import ModelThread
from buzz_core.huddle.audio.utterances import Utterance, UtteranceFinder
from buzz_core.huddle.ipc import Heard, Problem, Report
from buzz_core.protocol.chat.huddle_audio import AudioFlags

if TYPE_CHECKING:
    from buzz_core.huddle.speech.recognizer import Recognizer

MICROPHONE = "microphone"

_STOPPED_TICKS, _GONE_TICKS = 6, 600
_MAX_WAITING = 20
_ECHO_SHARE = 0.7
_BEHIND = "This machine cannot keep up with the talk, so some captions are missing."


@dataclass
class _Source:
    key: str
    flags: AudioFlags = AudioFlags.NONE
    idle_ticks: int = 0
    waiting: int = 0
    """Its utterances that are not yet text."""
    overlaps: list[bool] = field(default_factory=list)
    """For each frame of this utterance, whether others were being played."""
    decoder: Decoder = field(default_factory=lambda: Decoder(utterances.RATE))
    finder: UtteranceFinder = field(default_factory=UtteranceFinder)


class SpeechListener:
    def __init__(self, report: Callable[[Report], None]) -> None:
        self._report = report
        self._sources: dict[Hashable, _Source] = {}
        self._recognizer: ModelThread[Recognizer] | None = None
        self._waiting: asyncio.Queue[tuple[Hashable, _Source, Utterance, bool]] = asyncio.Queue()
        self._is_behind = False

    @property
    def can_transcribe(self) -> bool:
        return self._recognizer is not None and not self._recognizer.has_failed

    @property
    def is_anyone_speaking(self) -> bool:
        return any(source.finder.is_speaking for source in self._sources.values())

    def prepare(self) -> None:
        if not self.can_transcribe:
            self._recognizer = ModelThread(models.RECOGNIZER, _load, self._report)

    def add(
        self,
        sender: Hashable,
        key: str,
        opus: bytes,
        sequence: int | None,
        flags: AudioFlags,
        *,
        is_overlapped: bool = False,
    ) -> None:
        if (source := self._sources.get(sender)) is None:
            source = self._sources[sender] = _Source(key)
        source.flags, source.idle_ticks = flags, 0
        if source.finder.is_speaking:
            source.overlaps.append(is_overlapped)
        self._queue(sender, source.finder.add(source.decoder.decode(opus, sequence)))

    def tick(self) -> None:
        """Call ten times a second. Ticks are counted, so that a stall here cuts nobody off."""
        for sender, source in list(self._sources.items()):
            source.idle_ticks += 1
            if source.idle_ticks == _STOPPED_TICKS:
                self._queue(sender, source.finder.finish())
            elif source.idle_ticks == _GONE_TICKS:
                del self._sources[sender]

    async def run(self) -> None:
        while True:
            await self._transcribe(*await self._waiting.get())

    def _queue(self, sender: Hashable, ended: list[Utterance]) -> None:
        source = self._sources[sender]
        for utterance in ended:
            overlaps, source.overlaps = source.overlaps, []
            may_be_echo = sum(overlaps) > _ECHO_SHARE * len(overlaps)
            if self._waiting.qsize() < _MAX_WAITING:
                source.waiting += 1
                self._waiting.put_nowait((sender, source, utterance, may_be_echo))
            elif not self._is_behind:
                self._is_behind = True
                self._report(Problem(_BEHIND))

    async def _transcribe(
        self, sender: Hashable, source: _Source, utterance: Utterance, may_be_echo: bool
    ) -> None:
        assert self._recognizer, "nothing is added before `prepare`"
        text = await self._recognizer.call(lambda model: model.transcribe(utterance.samples))
        source.waiting -= 1
        heard = Heard(
            speaker=source.key,
            text=text or "",
            began=utterance.began,
            goes_on=source.finder.is_speaking or source.waiting > 0,
            is_from_microphone=sender == MICROPHONE,
            may_be_echo=may_be_echo,
            signs_requests=AudioFlags.SIGNS_REQUESTS in source.flags,
        )
        self._report(heard)


def _load(paths: list[Path]) -> "Recognizer":
    from buzz_core.huddle.speech.recognizer import Recognizer  # Late: sound must not wait for it.

    return Recognizer(*paths)
