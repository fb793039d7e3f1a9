"""Read much at once: a page from each of many channels in one request, or all of some records."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Container, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec

from buzz_core.batches import batched
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat.many_channels import (
    ACCEPTED_AFTER,
    PER_REQUEST,
    WITH_CHANNEL,
    UnsignedFields,
)
from buzz_core.protocol.kinds import DELETE_KINDS, Kind
from buzz_core.protocol.relay_info import MANY_CHANNELS, RelayInfo

K = TypeVar("K")

_ROWS = 1000
"""The most that a relay gives for one filter."""
_ROWS_PER_REQUEST = 4000
_FILTERS_OF_AN_OLDER_RELAY = 10
_UNCUT_BYTES = 3 * 1024 * 1024
"""Our relay cuts an answer short at 4 MiB, and passes over the filters that are left."""
_WORTH_A_THREAD = 50
_MAX_LOCATED = 20_000
_STORED_WITH_TARGET = DELETE_KINDS | {Kind.REACTION}


class EventPage(NamedTuple):
    events: list[Event]
    """Newest first."""
    is_last: bool
    last_accepted: str = ""


class _Answer(NamedTuple):
    events: list[tuple[Event, UnsignedFields]]
    is_uncut: bool
    has_all_rows: bool
    """Whether none was dropped as forged."""


class ChannelPages:
    def __init__(self, http: HttpClient, info: Callable[[], RelayInfo]) -> None:
        self._http = http
        self._info = info
        self._located: dict[str, str] = {}
        """The channels of events that name none. It is empty for one that has gone."""

    @property
    def has_labels(self) -> bool:
        """A signer passes on events, but not what the relay has added to them."""
        return self._info().supports(MANY_CHANNELS) and not self._http.identity.signer

    async def read(
        self, wanted: Mapping[str, Filter], had: Container[str] = ()
    ) -> dict[str, EventPage]:
        """Return a page for some of these channels. Ask again for those that are left out.

        An event whose id is in `had` is not checked, and the caller must pass over it.
        """
        info = self._info()
        is_older = info.is_ours and not info.supports(MANY_CHANNELS)
        asked = dict(
            islice(wanted.items(), _FILTERS_OF_AN_OLDER_RELAY if is_older else PER_REQUEST)
        )
        share = min(_ROWS_PER_REQUEST // len(asked), _ROWS)
        for channel, each in asked.items():
            extensions = {**each.extensions, WITH_CHANNEL: True} if self.has_labels else {}
            limit = min(each.limit or share, share)
            in_channel = {**each.tags, tags.CHANNEL: [channel]}
            asked[channel] = replace(each, tags=in_channel, limit=limit, extensions=extensions)
        answer = await self._ask(asked.values(), lambda event: event.id in had)
        found: dict[str, list[Event]] = {channel: [] for channel in asked}
        last_accepted = {}
        if self.has_labels:
            for event, labels in answer.events:
                found.get(labels.channel, []).append(event)
                if labels.last_accepted and is_hex_id(labels.last_accepted):
                    last_accepted[labels.channel] = labels.last_accepted
        elif not await self._sort_into(found, [event for event, _ in answer.events]):
            answer = answer._replace(is_uncut=False)
        pages = self._pages(asked, found, answer)
        return pages | {
            x: pages[x]._replace(last_accepted=id_)
            for x, id_ in last_accepted.items()
            if x in pages
        }

    async def each_page(
        self, wanted: Mapping[str, Filter], had: Container[str] = ()
    ) -> AsyncIterator[dict[str, EventPage]]:
        """Go back to the start of what each channel's filter matches."""
        left = dict(wanted)
        while left:
            pages = await self.read(left, had)
            left = _next_filters(left, pages)
            yield pages

    async def all(self, wanted: Mapping[str, Filter]) -> dict[str, list[Event]]:
        found: dict[str, list[Event]] = {channel: [] for channel in wanted}
        async for pages in self.each_page(wanted):
            for channel, page in pages.items():
                found[channel] += page.events
        return found

    async def records(self, *wanted: Filter, known: Collection[Event] = ()) -> list[Event]:
        """Return all that match. No two filters share a kind. `known` need no second check."""
        left = {number: replace(each, limit=_ROWS) for number, each in enumerate(wanted)}
        checked = {event.id: event for event in known}
        records: list[Event] = []
        while left:
            answer = await self._ask(left.values(), lambda x: checked.get(x.id) == x)
            found = {
                number: [x for x, _ in answer.events if x.kind in (each.kinds or ())]
                for number, each in left.items()
            }
            pages = self._pages(left, found, answer)
            records += (event for page in pages.values() for event in page.events)
            left = _next_filters(left, pages)
        return records

    async def _ask(
        self, filters: Collection[Filter], is_checked: Callable[[Event], bool] = lambda _: False
    ) -> _Answer:
        rows = await self._http.query_unchecked(*filters)
        if len(rows) < _WORTH_A_THREAD:
            events = _authentic(rows, is_checked)
        else:  # Checking a signature leaves the interpreter free.
            events = await asyncio.to_thread(_authentic, rows, is_checked)
        is_uncut = sum(map(len, rows)) < _UNCUT_BYTES
        return _Answer(events, is_uncut, has_all_rows=len(events) == len(rows))

    def _pages(
        self, asked: Mapping[K, Filter], found: Mapping[K, list[Event]], answer: _Answer
    ) -> dict[K, EventPage]:
        """On Buzz's relay and through a signer, only an empty page is known to be the last."""
        is_exact = self._info().is_ours and not self._http.identity.signer
        is_exact = is_exact and answer.is_uncut and answer.has_all_rows
        pages = {}
        for key, wanted in asked.items():
            events = found[key]
            cursor = Filter(until=wanted.until, before_id=wanted.before_id)
            if events and not cursor.matches(events[-1]):
                events = []  # A relay that ignores the cursor would be asked for ever.
            if found[key] or answer.is_uncut or not answer.events:
                is_short = is_exact and len(events) < (wanted.limit or 0)
                pages[key] = EventPage(events, is_last=is_short or not events)
        return pages

    async def _sort_into(self, found: dict[str, list[Event]], events: list[Event]) -> bool:
        """Put each event under its channel. Return whether none has been deleted meanwhile."""
        if len(found) == 1:
            next(iter(found.values())).extend(events)
            return True
        if len(self._located) > _MAX_LOCATED:
            self._located = {}
        located, has_all = self._located, True
        unknown = [x for x in events if _named_by(x) not in found and x.id not in located]
        for some in batched(unknown, _ROWS):
            places = await self._locate_by_targets(some, found)
            places |= await self._locate({x.id for x in some} - places.keys(), list(found))
            located |= {x.id: places.get(x.id, "") for x in some}
            has_all = has_all and len(places) == len(some)
        for event in events:
            found.get(located.get(event.id) or _named_by(event), []).append(event)
        return has_all

    async def _locate_by_targets(
        self, events: list[Event], among: Collection[str]
    ) -> dict[str, str]:
        """A deletion's target is gone, but a reaction's can be fetched."""
        reactions = (x for x in events if x.kind == Kind.REACTION)
        targets = {x.id: tags.sole_value(x, tags.TARGET) or "" for x in reactions}
        if not (ids := set(filter(is_hex_id, targets.values()))):
            return {}
        answer = await self._ask([Filter(ids=ids, limit=_ROWS)])
        places = {x.id: _named_by(x) for x, _ in answer.events}
        return {id_: places[x] for id_, x in targets.items() if places.get(x) in among}

    async def _locate(self, ids: set[str], among: list[str]) -> dict[str, str]:
        """Ask which of them are in half of the channels, and so on."""
        if not (ids and among):
            return {}
        half = among[: (len(among) + 1) // 2]
        there: set[str] = set()
        while rest := ids - there:
            answer = await self._ask([Filter(ids=rest, tags={tags.CHANNEL: half}, limit=_ROWS)])
            there |= (more := {event.id for event, _ in answer.events} & rest)
            if answer.is_uncut or not more:
                break
        places = await self._locate(there, half) if half[1:] else dict.fromkeys(there, half[0])
        return places | await self._locate(ids - there, among[len(half) :])


def after(wanted: Filter, last_accepted: str) -> Filter:
    """Leave out what the relay had by that event. A relay that cannot is not asked to."""
    return replace(wanted, extensions={ACCEPTED_AFTER: last_accepted})


def _named_by(event: Event) -> str:
    return "" if event.kind in _STORED_WITH_TARGET else tags.channel_of(event) or ""


def _next_filters(asked: Mapping[K, Filter], pages: Mapping[K, EventPage]) -> dict[K, Filter]:
    left = dict(asked)
    for key, page in pages.items():
        if page.is_last:
            del left[key]
        else:
            left[key] = left[key].older_than(page.events[-1])
    return left


def _authentic(
    rows: list[msgspec.Raw], is_checked: Callable[[Event], bool]
) -> list[tuple[Event, UnsignedFields]]:
    events = []
    for row in rows:
        with suppress(InvalidInput):
            event = Event.from_json(row)
            if is_checked(event) or event.is_authentic():
                events.append((event, UnsignedFields.of(row)))
    return events
