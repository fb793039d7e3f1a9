"""The harness's background tasks. One that fails ends the harness."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from buzz_core.errors import Refused

log = logging.getLogger(__name__)

T = TypeVar("T")


async def run_to_completion(work: Awaitable[T]) -> T:
    """A cancel takes effect only once the work is done, however often it comes."""
    task, cancel = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    if cancel:
        raise cancel from (None if task.cancelled() else task.exception())
    return task.result()


class BackgroundTasks:
    def __init__(self) -> None:
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done after `stop`, or with the first failure: limping on would leave mentions open."""
        self._spawned: set[asyncio.Task[object]] = set()
        self._is_cancelled = False

    def start_service(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a loop that the caller will cancel."""
        task = asyncio.create_task(work)
        task.add_done_callback(self._check)
        return task

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run something that ends by itself, and that `finish` waits for."""
        task = self.start_service(work)
        self._spawned.add(task)
        task.add_done_callback(self._spawned.discard)
        if self._is_cancelled:  # The clean-up of a cancelled turn must not outlive the lease.
            task.get_loop().call_soon(task.cancel)
        return task

    def stop(self) -> None:
        if not self.stopped.done():
            self.stopped.set_result(None)

    def fail(self, failure: BaseException) -> None:
        if not self.stopped.done():
            self.stopped.set_exception(failure)

    async def finish(self) -> None:
        while self._spawned:
            await asyncio.wait(self._spawned)

    def cancel(self) -> None:
        self._is_cancelled = True
        for task in self._spawned:
            task.cancel()

    def _check(self, task: asyncio.Task[object]) -> None:
        failure = None if task.cancelled() else task.exception()
        if isinstance(failure, Refused):
            log.warning("%s", failure)
        elif failure:
            self.fail(failure)
