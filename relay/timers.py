"""Timers that archive idle channels, lift bans and fail jobs that have gone silent.

Each effect checks the store again, so it is harmless if several processes ask for the same one.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial

from buzz_core.nostr import Event
from buzz_core.protocol.agents import jobs as protocol
from buzz_core.protocol.agents.jobs import ENDINGS, JobRequest
from buzz_core.protocol.kinds import JOB_KINDS, Kind
from relay.effects import channels, jobs, restrictions
from relay.refusal import Refusal
from relay.state import ChannelState, Directory
from relay.write.write_context import WriteContext
from relay.write.writer import WriteResult

_RETRY_SECONDS = 30

Enqueue = Callable[[Callable[[WriteContext], None], Callable[[WriteResult], None]], None]


class ExpiryTimers:
    def __init__(self, directory: Directory, enqueue: Enqueue) -> None:
        self._directory = directory
        self._enqueue = enqueue
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._jobs = JobTimeouts(self._on_job_timeout)

    def on_event(self, event: Event) -> None:
        if event.kind in JOB_KINDS:
            self._jobs.on_event(event)

    def reload_state(self, open_jobs: Iterable[Event]) -> None:
        self.stop()
        for request in open_jobs:
            self._jobs.on_event(request)
        for channel in self._directory.channels.values():
            self.watch(channel)
        for key in self._directory.restrictions:
            self.watch_ban(key)

    def watch(self, channel: ChannelState) -> None:
        id_ = channel.info.id
        effect = partial(channels.archive_if_idle, id_)
        self._schedule(id_, lambda: self._directory.channels[id_].deadline, effect)

    def watch_ban(self, key: str) -> None:
        def deadline() -> float | None:
            end = self._directory.restrictions[key].ban_expires_at
            return end.timestamp() if end else None

        self._schedule(key, deadline, partial(restrictions.lift_ban_if_over, key))

    def stop(self) -> None:
        self._jobs.close()
        while self._expiries:
            self._expiries.popitem()[1].cancel()

    def _schedule(
        self,
        id_: str,
        deadline: Callable[[], float | None],
        effect: Callable[[WriteContext], None],
        least_delay: float = 0.05,
    ) -> None:
        def reschedule(result: WriteResult) -> None:
            delay = _RETRY_SECONDS if isinstance(result, Refusal) else least_delay
            self._schedule(id_, deadline, effect, delay)

        if timer := self._expiries.pop(id_, None):
            timer.cancel()
        if at := deadline():
            self._expiries[id_] = asyncio.get_running_loop().call_later(
                max(at - time.time(), least_delay), self._enqueue, effect, reschedule
            )

    def _on_job_timeout(self, id_: str) -> None:
        """Fail a job, after an empty write has fetched any updates from other processes."""

        def fail_if_still_silent(result: WriteResult) -> None:
            if id_ in self._jobs.silent and not isinstance(result, Refusal):
                self._enqueue(partial(jobs.fail_if_silent, id_), lambda _: None)

        self._enqueue(lambda _: None, fail_if_still_silent)


class JobTimeouts:
    """A timer for each open job, so that one whose agent has died does not stay open."""

    def __init__(self, on_silence: Callable[[str], None]) -> None:
        self.silent: set[str] = set()
        """The jobs that have timed out, and have had no update since."""
        self._on_silence = on_silence
        self._open: dict[str, tuple[int, str | None]] = {}
        """Each open job's timeout and parent, by id."""
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def on_event(self, event: Event) -> None:
        if event.kind == Kind.JOB_REQUEST:
            request = JobRequest.parse(event)
            if request.timeout or request.parent in self._open:
                self._open[event.id] = (request.timeout, request.parent)
                self._restart(event.id)
        elif (id_ := protocol.id_in(event) or "") in self._open:
            parent = self._open.pop(id_)[1] if event.kind in ENDINGS else None
            self._restart(id_)
            self._restart(parent or "")

    def close(self) -> None:
        self._open.clear()
        for id_ in list(self._timers):
            self._restart(id_)

    def _restart(self, id_: str) -> None:
        self.silent.discard(id_)
        if timer := self._timers.pop(id_, None):
            timer.cancel()
        if seconds := self._open.get(id_, (0, None))[0]:
            self._timers[id_] = asyncio.get_running_loop().call_later(seconds, self._expire, id_)

    def _expire(self, id_: str) -> None:
        self._restart(id_)  # It may turn out to be waiting for its children.
        self.silent.add(id_)
        self._on_silence(id_)
