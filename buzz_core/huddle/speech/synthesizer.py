"""English text to speech with a Piper voice."""

import textwrap
from pathlib import Path

import miniaudio
import msgspec
import numpy as np
from numpy.typing import NDArray

from buzz_core.huddle.speech.onnx import open_model
from buzz_core.huddle.speech.pronunciation import Pronouncer

_NOISE, _TIMING_NOISE = 0.4, 0.5
"""Below the voices' own defaults, with which more words are misheard."""
_RUN_PHONEMES, _MAX_RUNS = 200, 3
"""The model's time and memory grow with the square of a run's length."""
_PEAK = 20_000
_AUDIBLE = 0.02
_LEAD_IN_SECONDS, _PAUSE_SECONDS = 0.04, 0.15


class _Audio(msgspec.Struct):
    sample_rate: int


class _Settings(msgspec.Struct):
    audio: _Audio
    phoneme_id_map: dict[str, list[int]]


class Synthesizer:
    def __init__(self, settings: Path, model: Path, pitch: float = 1) -> None:
        self._settings = msgspec.json.decode(settings.read_bytes(), type=_Settings)
        self._model = open_model(model, threads=2)
        self._pronouncer = Pronouncer()
        self._pitch = pitch

    def speak(self, phrase: str, rate: int) -> NDArray[np.int16]:
        """Numbers and spelled-out words can make a short phrase long, so it is cut again."""
        runs = textwrap.wrap(self._pronouncer.phonemes_of(phrase), _RUN_PHONEMES)[:_MAX_RUNS]
        return np.concatenate([np.zeros(0, np.int16), *(self._synthesize(x, rate) for x in runs)])

    def _synthesize(self, phonemes: str, rate: int) -> NDArray[np.int16]:
        known = self._settings.phoneme_id_map
        ids = [id_ for x in f"^{phonemes}" if x in known for id_ in (*known[x], *known["_"])]
        ids += known["$"]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            # It is played faster to raise its pitch, so it is spoken slower by as much.
            "scales": np.array([_NOISE, self._pitch, _TIMING_NOISE], np.float32),
        }
        wave = self._model.run(None, inputs)[0].ravel()
        own_rate = round(self._settings.audio.sample_rate * self._pitch)
        wave /= max(np.abs(wave).max(), 1e-3)
        if len(audible := np.flatnonzero(np.abs(wave) > _AUDIBLE)):
            start = max(audible[0] - int(_LEAD_IN_SECONDS * own_rate), 0)
            wave = wave[start : audible[-1] + int(_PAUSE_SECONDS * own_rate)]
        data, form = (wave * _PEAK).astype(np.int16).tobytes(), miniaudio.SampleFormat.SIGNED16
        resampled = miniaudio.convert_frames(form, 1, own_rate, data, form, 1, rate)
        return np.frombuffer(resampled, np.int16)
