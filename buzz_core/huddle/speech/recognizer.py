"""English speech to text with Moonshine, whose time grows with an utterance's length."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from buzz_core.huddle.speech.onnx import open_model

_RATE = 16_000
_START, _END = 1, 2
_TOKENS_PER_SECOND = 7
"""More than anyone says. Without a limit, a noise can make it repeat itself for ever."""
_PADDING_SECONDS = 0.2


class Recognizer:
    def __init__(self, tokenizer: Path, encoder: Path, decoder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        # One thread each: captions run all the time, and keys must not wait for a core.
        self._encoder, self._decoder = open_model(encoder, 1), open_model(decoder, 1)

    def transcribe(self, samples: NDArray[np.int16]) -> str:
        """`samples` are at 16 kHz."""
        audio = np.pad(samples / 32768, (0, int(_PADDING_SECONDS * _RATE))).astype(np.float32)
        (encoded,) = self._encoder.run(None, {"input_values": audio[None]})
        past = {
            each.name: np.zeros((0, each.shape[1], 1, each.shape[3]), np.float32)
            for each in self._decoder.get_inputs()
            if each.name.startswith("past_key_values")
        }
        tokens = [_START]
        for step in range(_TOKENS_PER_SECOND * (len(audio) // _RATE + 1)):
            inputs = {
                "input_ids": [tokens[-1:]],
                "encoder_hidden_states": encoded,
                "use_cache_branch": [step > 0],
            }
            logits, *present = self._decoder.run(None, inputs | past)
            tokens.append(int(logits[0, -1].argmax()))
            if tokens[-1] == _END:
                break
            # What it derives from the audio is given only at the first step.
            past |= {x: y for x, y in zip(past, present, strict=True) if not step or "decoder" in x}
        return str(self._tokenizer.decode(tokens)).strip()
