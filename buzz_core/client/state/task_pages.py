"""The activity pages that are in memory. The relay has the rest."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from buzz_core.nostr import Event
from buzz_core.protocol.tasks.activity import ActivityPage

Place = tuple[str, str | None]
"""A channel, and a thread's root or `None`."""

MAX_BYTES_IN_PLACE = 32 * 2**20
MAX_BYTES_ELSEWHERE = 8 * 2**20
"""In all but the places that were opened last."""
_OPEN_PLACES = 4
_OVERHEAD_BYTES = 1000


class Version(NamedTuple):
    """What is kept of an event. Of two in one slot, the lower is the newer."""

    age: int
    id: str
    size: int

    @classmethod
    def of(cls, event: Event) -> "Version":
        return cls(-event.created_at, event.id, len(event.content) + _OVERHEAD_BYTES)


@dataclass
class _Pages:
    by_slot: dict[tuple[str, str], tuple[Version, ActivityPage]] = field(default_factory=dict)
    size: int = 0
    is_loaded: bool = False

    def remove(self, slot: tuple[str, str]) -> None:
        if known := self.by_slot.pop(slot, None):
            self.size -= known[0].size


class PageStore:
    def __init__(self) -> None:
        self._places: dict[Place, _Pages] = {}
        """The one that has been unused for longest is first."""
        self._open: deque[Place] = deque(maxlen=_OPEN_PLACES)
        self._size = 0

    def __iter__(self) -> Iterator[Place]:
        return iter(list(self._places))

    def pages_in(self, place: Place) -> list[ActivityPage]:
        pages = self._places.get(place)
        return [page for _, page in pages.by_slot.values()] if pages else []

    def open(self, place: Place) -> bool:
        """Keep its pages while it is among the last opened. Return whether it is loaded."""
        if place in self._open:
            self._open.remove(place)
        self._open.append(place)
        self._trim()
        return self._use(place).is_loaded

    def mark_loaded(self, place: Place) -> None:
        """Only while it is open, since another may have lost pages as they came."""
        if place in self._open:
            self._use(place).is_loaded = True

    def mark_all_stale(self) -> None:
        for pages in self._places.values():
            pages.is_loaded = False

    def add(self, page: ActivityPage, version: Version) -> bool:
        """Return whether it is new."""
        pages, slot = self._use((page.channel, page.thread_root)), (page.agent, page.slot)
        if (known := pages.by_slot.get(slot)) and known[0] <= version:
            return False
        self._size -= pages.size
        pages.remove(slot)
        pages.by_slot[slot] = (version, page)
        pages.size += version.size
        while pages.size > MAX_BYTES_IN_PLACE:
            pages.remove(max(pages.by_slot, key=lambda each: pages.by_slot[each][0]))
        self._size += pages.size
        self._trim()
        return True

    def drop(self, place: Place) -> None:
        if pages := self._places.pop(place, None):
            self._size -= pages.size

    def _use(self, place: Place) -> _Pages:
        self._places[place] = self._places.pop(place, _Pages())
        return self._places[place]

    def _trim(self) -> None:
        kept = sum(self._places[each].size for each in self._open if each in self._places)
        while self._size - kept > MAX_BYTES_ELSEWHERE:
            self.drop(next(each for each in self._places if each not in self._open))
