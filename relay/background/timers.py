"""What the relay does when time has passed: it archives idle channels, and fails silent jobs.

Each effect checks the store again, so it is harmless if several processes ask for the same one.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial

from buzz_core.nostr import Event
from buzz_core.protocol.kinds import JOB_KINDS
from relay.background.job_timeouts import JobTimeouts
from relay.effects import channels, jobs
from relay.effects.write_context import WriteContext
from relay.refusal import Refusal
from relay.state import ChannelState, Directory
from relay.write.writer import WriteResult

_RETRY_SECONDS = 30

Enqueue = Callable[[Callable[[WriteContext], None], Callable[[WriteResult], None]], None]


class Timers:
    def __init__(self, directory: Directory, enqueue: Enqueue) -> None:
        self._directory = directory
        self._enqueue = enqueue
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._jobs = JobTimeouts(self._suspect)

    def note(self, event: Event) -> None:
        if event.kind in JOB_KINDS:
            self._jobs.note(event)

    def start_over(self, open_jobs: Iterable[Event]) -> None:
        self.stop()
        for request in open_jobs:
            self._jobs.note(request)
        for channel in self._directory.channels.values():
            self.watch(channel)

    def watch(self, channel: ChannelState, least_delay: float = 0.05) -> None:
        id_ = channel.info.id

        def look_again(verdict: WriteResult) -> None:
            delay = _RETRY_SECONDS if isinstance(verdict, Refusal) else least_delay
            self.watch(self._directory.channels[id_], delay)

        if timer := self._expiries.pop(id_, None):
            timer.cancel()
        if channel.deadline:
            self._expiries[id_] = asyncio.get_running_loop().call_later(
                max(channel.deadline - time.time(), least_delay),
                self._enqueue,
                partial(channels.archive_if_idle, id_),
                look_again,
            )

    def stop(self) -> None:
        self._jobs.close()
        while self._expiries:
            self._expiries.popitem()[1].cancel()

    def _suspect(self, id_: str) -> None:
        """An empty write first hears what the job has said to other processes."""

        def judge(verdict: WriteResult) -> None:
            if id_ in self._jobs.silent and not isinstance(verdict, Refusal):
                self._enqueue(partial(jobs.fail_if_silent, id_), lambda _: None)

        self._enqueue(lambda _: None, judge)
