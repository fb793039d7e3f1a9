"""Find words in tasks and in their activity. The relay cannot, since they are encrypted."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.task_pages import Version
from buzz_core.client.state.tasks import Slot, Task
from buzz_core.client.transport import relay_clock
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import search
from buzz_core.protocol.tasks import activity, records
from buzz_core.protocol.tasks.activity import ActivityPage, Step

MAX_BYTES = 32 * 2**20
"""Of the newest activity, and again of the newest closed tasks."""
STEPS_PER_TASK = 3

_WORK_SECONDS, _PAUSE_SECONDS = 0.005, 0.002


@dataclass(frozen=True)
class TaskHit:
    task: Task
    line: str
    """Its title, its branch or a path."""


@dataclass(frozen=True)
class StepHit:
    page: ActivityPage
    number: int
    """The step's position in the page."""
    line: str

    @property
    def step(self) -> Step:
        return self.page.steps[self.number]


@dataclass(frozen=True)
class StepHits:
    hits: list[StepHit]
    """The newest first, and at most `STEPS_PER_TASK` of each task or thread."""
    unsearched_before: int | None
    """The time at which the search stopped, if there is older activity."""


@dataclass(frozen=True)
class _IndexedPage:
    version: Version
    page: ActivityPage | None
    words: tuple[str, ...]
    """For each step."""


@dataclass
class _Window:
    """The newest pages up to a time."""

    until: int | None
    pages: dict[Slot, _IndexedPage] = field(default_factory=dict)
    fetched_at: int | None = None
    cut_at: int | None = None


class TaskSearch:
    """It keeps what it has decrypted. Of a filter it reads words, authors, channels and dates.

    With an `until`, it also reads `MAX_BYTES` more from before that.
    """

    def __init__(self, state: RelayState, api: TaskApi) -> None:
        self._state, self._api = state, api
        self._newest, self._older = _Window(None), _Window(None)
        self._closed_at: int | None = None
        self._paused_at = 0.0

    async def tasks(self, wanted: Filter) -> list[TaskHit]:
        """The open ones must be in the state already."""
        await self._fetch_closed()
        runs, hits = _runs_of(wanted), []
        for task in self._state.tasks.all() if runs else ():
            people = {key for record in task.records for key in (record.agent, *record.askers)}
            if _allows(wanted, people, task.channel, task.first.created_at, task.updated_at):
                paths = (x for file in task.changes.files for x in (file.path, file.old_path))
                lines = [task.title, task.latest.branch, *paths]
                if _has_all(_words("\n".join(lines)), runs):
                    hits.append(TaskHit(task, _best_line(lines, runs)))
            await self._let_others_run()
        return hits

    async def steps(self, wanted: Filter) -> StepHits:
        if not (runs := _runs_of(wanted)):
            return StepHits([], None)
        window = await self._fetch(self._newest)
        pages = dict(window.pages)
        if window.cut_at and wanted.until is not None:
            if self._older.until != (until := min(wanted.until, window.cut_at)):
                self._older = _Window(until)
            window = await self._fetch(self._older)
            pages = window.pages | pages
        found = []
        for each in pages.values():
            if each.page and self._state.tasks.is_trusted(each.page):
                found += [(each.page, n) for n in _matching(each.page, each.words, wanted, runs)]
            await self._let_others_run()
        hits, counts = [], Counter[tuple[str, str | None, str]]()
        for page, number in sorted(found, key=lambda x: (-x[0].steps[x[1]].at, -x[1])):
            counts[task := (page.channel, page.thread_root, page.checkout)] += 1
            if counts[task] <= STEPS_PER_TASK:
                line = _best_line(_text_of(page.steps[number]).splitlines(), runs)
                hits.append(StepHit(page, number, line))
                await self._let_others_run()
        is_cut = window.cut_at and window.cut_at >= (wanted.since or 0)
        return StepHits(hits, window.cut_at if is_cut else None)

    async def _fetch_closed(self) -> None:
        now, closed = await self._api.http.now(), records.readable_by(self._state.me, is_open=False)
        async for batch in self._api.pages(_since(closed, self._closed_at), MAX_BYTES):
            for event in batch:
                self._state.apply(event)
                await self._let_others_run()
        self._closed_at = now

    async def _fetch(self, window: _Window) -> _Window:
        now = await self._api.http.now()
        wanted = replace(activity.readable_by(self._state.me), until=window.until)
        async for batch in self._api.pages(_since(wanted, window.fetched_at), MAX_BYTES):
            for event in batch:
                self._index(window, event)
                await self._let_others_run()
        window.fetched_at, size = now, 0
        for slot, each in sorted(window.pages.items(), key=lambda x: x[1].version):
            if size >= MAX_BYTES:
                del window.pages[slot]
            elif (size := size + each.version.size) >= MAX_BYTES:
                window.cut_at = -each.version.age
        return window

    def _index(self, window: _Window, event: Event) -> None:
        slot, version = (event.pubkey, event.value("d") or ""), Version.of(event)
        if slot not in window.pages or version < window.pages[slot].version:
            page = ActivityPage.decrypt(event, self._api.http.identity.keys)
            words = tuple(_words(_text_of(step)) for step in page.steps) if page else ()
            window.pages[slot] = _IndexedPage(version, page, words)

    async def _let_others_run(self) -> None:
        """A key press takes many turns of the loop, so yielding for just one is not enough."""
        if time.monotonic() - self._paused_at > _WORK_SECONDS:
            await asyncio.sleep(_PAUSE_SECONDS)
            self._paused_at = time.monotonic()


def _since(wanted: Filter, fetched_at: int | None) -> Filter:
    return replace(wanted, since=fetched_at - relay_clock.MAX_SECONDS) if fetched_at else wanted


def _matching(
    page: ActivityPage, words: tuple[str, ...], wanted: Filter, runs: list[str]
) -> Iterator[int]:
    for number, step in enumerate(page.steps):
        at = step.at // 1000
        if _has_all(words[number], runs) and _allows(wanted, {page.agent}, page.channel, at, at):
            yield number


def _allows(wanted: Filter, people: set[str], channel: str, start: int, end: int) -> bool:
    return (
        (wanted.authors is None or not people.isdisjoint(wanted.authors))
        and channel in (tags.channels_wanted(wanted) or [channel])
        and (wanted.since is None or end >= wanted.since)
        and (wanted.until is None or start <= wanted.until)
    )


def _text_of(step: Step) -> str:
    changes = (text for x in step.changes for text in (x.path, x.diff, x.new_text or ""))
    plan = (item.text for item in step.plan)
    return "\n".join([step.text, step.summary, step.output, *changes, *plan])


def _runs_of(wanted: Filter) -> list[str]:
    return [" " + " ".join(run) for run in search.phrases(wanted.search or "")]


def _words(text: str) -> str:
    return " " + " ".join(search.words(text))


def _has_all(words: str, runs: list[str]) -> bool:
    return all(run in words for run in runs)


def _best_line(lines: list[str], runs: list[str]) -> str:
    """Return the first of those with most of the words."""
    return max(lines, key=lambda line: sum(map(_words(line).__contains__, runs)))
