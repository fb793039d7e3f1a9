"""A model in a thread of its own, loaded when it is first needed."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Generic, TypeVar

from buzz_core.errors import BuzzError
from buzz_core.huddle import models
from buzz_core.huddle.ipc import Loading, Problem, Report
from buzz_core.text import one_line

M = TypeVar("M")
T = TypeVar("T")


class ModelThread(Generic[M]):
    def __init__(
        self,
        model: models.Model,
        load: Callable[[list[Path]], M],
        report: Callable[[Report], None],
    ) -> None:
        self.has_failed = False
        self._model, self._load, self._report = model, load, report
        self._loop = asyncio.get_running_loop()
        self._loaded: M | None = None
        self._shown: float | None = None
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(self._prepare)

    async def call(self, work: Callable[[M], T]) -> T | None:
        """Wait for the model and for earlier calls. Return `None` if it could not be loaded."""

        def run() -> T | None:
            return None if self._loaded is None else work(self._loaded)

        return await self._loop.run_in_executor(self._thread, run)

    def _prepare(self) -> None:
        try:
            paths = models.files_of(self._model, self._show)
            self._show(1)
            self._loaded = self._load(paths)
        except BuzzError as error:
            self._fail(str(error))
        except Exception as error:  # onnxruntime's and tokenizers' have no other base class.
            cause = one_line(str(error), 80)
            self._fail(f"Could not load {self._model.label} ({cause}). Download it again.")
        self._show(None)

    def _fail(self, why: str) -> None:
        self.has_failed = True
        self._loop.call_soon_threadsafe(self._report, Problem(why, self._model.label))

    def _show(self, fraction: float | None) -> None:
        if (shown := fraction and round(fraction, 2)) != self._shown:
            self._shown = shown
            self._loop.call_soon_threadsafe(self._report, Loading(self._model.label, shown))
