"""One turn's steps, laid out in pages that are small enough to publish at each change."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from buzz_agents.harness.activity.output import size_of
from buzz_core.protocol.tasks.activity import ActivityPage, Step, StepKind

PAGE_BYTES = 12_000
"""Of steps. One that is larger has a page to itself."""
MAX_STEPS = 20_000
_ROOMY_BYTES = 2_000_000
_MAX_REQUESTS = 20
_TOO_MANY = f"This turn has over {MAX_STEPS:,} steps. The rest are not shown."


@dataclass(eq=False)
class PageEntry:
    """A step's place in its turn."""

    at: int
    """No two of a turn are the same, since readers order pages by it."""
    page: "DraftPage | None"
    step: Step | None = None
    size: int = 0


@dataclass(eq=False)
class DraftPage:
    number: int
    entries: list[PageEntry] = field(default_factory=list)
    is_published: bool = False


class TurnPages:
    def __init__(self, blank: ActivityPage, shared_with: Collection[str]) -> None:
        self.blank = blank
        """What all its pages have in common."""
        self.shared_with = shared_with
        self.has_changed = asyncio.Event()
        self._size = 0
        self._is_erased = False
        self._pages = [DraftPage(0)]
        self._last = self._pages[0]
        self._changed: dict[DraftPage, None] = {}
        self._count = self._last_at = 0

    def room(self, usual_bytes: int) -> int:
        """A very long turn keeps less of each step, since whoever opens its thread fetches all."""
        if self._size < _ROOMY_BYTES:
            return usual_bytes
        return usual_bytes // (5 if self._size < 2 * _ROOMY_BYTES else 20)

    def add_request(self, id_: str) -> None:
        if id_ not in self.blank.requests:
            others = (*self.blank.other_requests, id_)[-_MAX_REQUESTS:]
            self.blank = replace(self.blank, other_requests=others)
            self._touch(self._last)

    def add(self) -> PageEntry:
        self._count += 1
        self._last_at = max(time.time_ns() // 10**6, self._last_at + 1)
        entry = PageEntry(self._last_at, self._last if self._count <= MAX_STEPS + 1 else None)
        if entry.page:
            entry.page.entries.append(entry)
        if self._count == MAX_STEPS + 1:
            self.set(entry, Step(StepKind.NOTE, entry.at, _TOO_MANY))
            return PageEntry(entry.at, None)
        return entry

    def set(self, entry: PageEntry, step: Step | None) -> None:
        if entry.page is None or step == entry.step or self._is_erased:
            return
        size = size_of(step) + 1 if step else 0
        self._size += size - entry.size
        entry.step, entry.size = step, size
        self._touch(page := entry.page)
        if sum(each.size for each in page.entries) > PAGE_BYTES:
            self._split(page)

    def erase(self) -> None:
        self._is_erased = True
        for page in self._pages:
            page.entries.clear()
        self.share(self.shared_with)

    def share(self, shared_with: Collection[str]) -> None:
        self.shared_with = shared_with
        for page in self._pages:
            self._touch(page)

    def next_changed(self) -> DraftPage | None:
        """Return the page that has waited longest to be published."""
        while page := next(iter(self._changed), None):
            if page.is_published or any(entry.step for entry in page.entries):
                page.is_published = True
                return page
            del self._changed[page]
        return None

    def slot_of(self, page: DraftPage) -> str:
        return replace(self.blank, number=page.number).slot

    def take(self, page: DraftPage) -> ActivityPage:
        self._changed.pop(page, None)
        steps = tuple(entry.step for entry in page.entries if entry.step)
        return replace(self.blank, number=page.number, steps=steps)

    def _touch(self, page: DraftPage) -> None:
        self._changed[page] = None
        self.has_changed.set()

    def _split(self, full: DraftPage) -> None:
        entries, full.entries = full.entries, []
        page, size = full, 0
        for entry in entries:
            if size and entry.size and size + entry.size > PAGE_BYTES:
                page, size = DraftPage(len(self._pages)), 0
                self._pages.append(page)
                self._touch(page)
            page.entries.append(entry)
            entry.page, size = page, size + entry.size
        if full is self._last:
            self._last = page
