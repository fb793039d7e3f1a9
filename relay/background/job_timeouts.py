"""Time the silence of each open job, so that one whose agent has died does not stay open."""

import asyncio
from collections.abc import Callable, Collection

from buzz_core.nostr import Event
from buzz_core.protocol import jobs as protocol
from buzz_core.protocol.jobs import ENDINGS, JobRequest
from buzz_core.protocol.kinds import Kind
from relay import jobs
from relay.store import Scope, ScopedQuery, Snapshot

_RESUMED = 2000
"""A relay that starts looks for open jobs among this many of the newest."""


class JobTimeouts:
    def __init__(self, on_silence: Callable[[str], None]) -> None:
        self.silent: set[str] = set()
        """Those whose time has run out, with no word since."""
        self._on_silence = on_silence
        self._open: dict[str, tuple[int, str | None]] = {}
        """Each one's timeout and parent."""
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def note(self, event: Event) -> None:
        if event.kind == Kind.JOB_REQUEST:
            brief = JobRequest.parse(event)
            if brief.timeout or brief.parent in self._open:
                self._open[event.id] = (brief.timeout, brief.parent)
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


def open_requests(channels: Collection[str], reader: str, store: Snapshot) -> list[Event]:
    """Oldest first."""
    stored = store.query(ScopedQuery(protocol.requests(), Scope(channels, reader)), _RESUMED)
    found = (jobs.load(store, Event.from_json(each).id) for each in reversed(stored))
    return [job.request for job in found if job and not job.ending]
