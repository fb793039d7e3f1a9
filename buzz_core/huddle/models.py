"""Which speech models there are, and getting their files from the hub or from a folder."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from buzz_core.errors import BuzzError, NotFound
from buzz_core.huddle.ipc import Voice
from buzz_core.text import one_line

FOLDER_VARIABLE = "BUZZ_SPEECH_MODELS"
VOICES = ("john", "kristin", "ljspeech")

_PITCHES = (0.93, 1, 1.07)


class Model(NamedTuple):
    label: str
    repository: str
    files: tuple[str, ...]
    """The largest is last, so that the progress shown does not stall."""


RECOGNIZER = Model(
    "the model for captions",
    "onnx-community/moonshine-base-ONNX",
    (
        "tokenizer.json",
        "onnx/encoder_model_quantized.onnx",
        "onnx/decoder_model_merged_quantized.onnx",
    ),
)


def of_voice(name: str) -> Model:
    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return Model(f"the voice {name}", "rhasspy/piper-voices", (f"{path}.json", path))


def voice_for(key: str, chosen: str | None = None) -> Voice:
    """Unless one is chosen, it follows from the key, so a member always sounds the same."""
    if chosen in VOICES:
        return Voice(chosen)
    pitch, name = divmod(int(key[:8], 16), len(VOICES))
    return Voice(VOICES[name], _PITCHES[pitch % len(_PITCHES)])


def files_of(model: Model, on_progress: Callable[[float], None]) -> list[Path]:
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return download(model, on_progress)
    paths = [Path(folder).expanduser() / model.repository / name for name in model.files]
    if missing := next((path for path in paths if not path.is_file()), None):
        raise NotFound(
            f"{FOLDER_VARIABLE} names a folder without {missing.name}. "
            "Fill it with: buzz huddles install --models FOLDER"
        )
    return paths


def download(
    model: Model, on_progress: Callable[[float], None], folder: Path | None = None
) -> list[Path]:
    """With no `folder`, into the hub's cache. What is there already needs no network."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # Late: they are part of the extra.
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    paths: list[Path] = []

    class Progress(tqdm):  # type: ignore[misc]
        def __init__(self, *_: Any, total: float | None = None, initial: float = 0, **__: Any):
            super().__init__(disable=True)
            self.size, self.done = total, initial

        def update(self, n: float | None = 1) -> None:
            self.done += n or 0
            if self.size:
                # Each file weighs twice as much as the one before.
                before = 2 ** len(paths) - 1
                share = (before + 1) * min(self.done / self.size, 1)
                on_progress((before + share) / (2 ** len(model.files) - 1))

    def get(name: str, **options: Any) -> Path:
        into = folder / model.repository if folder else None
        return Path(hf_hub_download(model.repository, name, local_dir=into, token=False, **options))

    for name in model.files:
        with suppress(FileNotFoundError):
            paths.append(get(name, local_files_only=True))
            continue
        try:
            paths.append(get(name, tqdm_class=Progress))
        except Exception as error:  # The hub raises those of its HTTP and transfer libraries too.
            raise BuzzError(
                f"Could not download {model.label} from Hugging Face "
                f"({one_line(str(error.__cause__ or error), 80)}). "
                f"Try again, or name a folder in {FOLDER_VARIABLE}."
            ) from None
    return paths
