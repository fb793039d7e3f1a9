"""A channel's jobs, by the thread that shows them. Events may come in any order."""

from collections import defaultdict
from collections.abc import Callable

from buzz_core.nostr import Event
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.chat.messages import Thread


class JobTrees:
    def __init__(self, is_undeleted: Callable[[str, str], bool]) -> None:
        """`is_undeleted` takes an event's id and author."""
        self._is_undeleted = is_undeleted
        self._events: defaultdict[str, list[Event]] = defaultdict(list)
        self._trees: dict[str, dict[str, Job]] = {}

    def add(self, event: Event) -> None:
        if thread := Thread.of(event):
            self._events[thread.root].append(event)
            self._trees.pop(thread.root, None)

    def on_deletion(self, event_id: str) -> None:
        for root, found in list(self._trees.items()):
            updates = (each.id for job in found.values() for each in job.updates)
            if event_id in found or event_id in updates:
                del self._trees[root]

    def threads(self) -> list[str]:
        return list(self._events)

    def roots(self, thread: str) -> list[Job]:
        return jobs.roots_of(self._in(thread))

    def open_in(self, thread: str) -> list[Job]:
        return [job for job in self._in(thread).values() if job.ending is None]

    def _in(self, thread: str) -> dict[str, Job]:
        """Build only when asked, so that a page of history costs one pass."""
        if thread in self._events and thread not in self._trees:
            events = (
                each for each in self._events[thread] if self._is_undeleted(each.id, each.pubkey)
            )
            self._trees[thread] = jobs.build_trees(events)
        return self._trees.get(thread, {})
