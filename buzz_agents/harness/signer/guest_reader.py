"""Answer queries as the relay would if the agent could read only what its guests can."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.signer.guest_visibility import (
    PLAIN_CHANNEL_KINDS,
    PUBLIC_KINDS,
    READABLE_KINDS,
    GuestVisibility,
    no_memory,
    out_of_reach,
)
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import media
from buzz_core.protocol.chat.views import QueryView
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind

_ROWS, _SEARCH_ROWS = 1000, 100
"""What a relay gives a filter that has no limit."""
_REFILL_ROWS = 200
_MAX_PAGES = 50
_MAX_NAMED_CHANNELS = 1000
_MAX_KNOWN_FILES = 50_000
_TOO_WIDE = "That takes too long to sort out for whoever asked. Name a channel or a shorter time."


class GuestReader:
    def __init__(self, http: HttpClient, guests: Guests) -> None:
        self._http = http
        self._guests = guests
        self._files: set[str] = set()
        """The hashes of files that were uploaded here, or linked by an event that was shown."""

    def visibility(self) -> GuestVisibility:
        return GuestVisibility(self._http, self._guests)

    async def query(self, filters: Sequence[Filter]) -> list[Event]:
        visibility = self.visibility()
        allowed = await self.allowed(filters, visibility)
        # Together, or a request of many filters would use up a relay's rate limit.
        narrow = list(filter(_is_narrow, allowed))
        events = await visibility.among(await self._http.query(*narrow)) if narrow else []
        for wanted in filterfalse(_is_narrow, allowed):
            events += await self._page(wanted, visibility)
        found = {event.id: event for event in events}
        self._note_links(list(found.values()))
        return list(found.values())

    async def readable(self, events: Sequence[Event]) -> list[Event]:
        kept = await self.visibility().among(events)
        self._note_links(kept)
        return kept

    async def allowed(self, filters: Sequence[Filter], visibility: GuestVisibility) -> list[Filter]:
        """Take out the kinds and the named channels that are closed to the guests."""
        kept = []
        closed = 0
        await visibility.channels({x for each in filters for x in tags.channels_wanted(each) or ()})
        for wanted in filters:
            if set(wanted.kinds or ()) == {Kind.MEMORY}:
                raise no_memory()
            if wanted.kinds is not None:
                wanted = replace(wanted, kinds=READABLE_KINDS.intersection(wanted.kinds))
            if named := tags.channels_wanted(wanted):
                if not (readable := await visibility.channels(named)):
                    closed += 1
                    continue
                wanted = _in_channels(wanted, readable)
            if wanted.kinds is None or wanted.kinds:
                kept.append(wanted)
        if closed and not kept:
            raise out_of_reach("channel")
        return kept

    def note_file(self, sha256: str) -> None:
        if len(self._files) >= _MAX_KNOWN_FILES:
            self._files.clear()
        self._files.add(sha256)

    async def check_file(self, sha256: str) -> None:
        """A relay cannot be asked what links to a file, so look where a link is likely to be."""
        recent = Filter(kinds={*MESSAGE_KINDS, Kind.EDIT, Kind.CANVAS})
        public = Filter(kinds=(Kind.PROFILE, Kind.EMOJI_SET))
        for wanted in (Filter(kinds=MESSAGE_KINDS, search=sha256), recent, public):
            if sha256 not in self._files:
                await self.query([wanted])
        if sha256 not in self._files:
            raise out_of_reach("file")

    def _note_links(self, events: Sequence[Event]) -> None:
        for event in events:
            for sha256 in media.files_linked_by(event):
                self.note_file(sha256)

    async def _page(self, wanted: Filter, visibility: GuestVisibility) -> list[Event]:
        """A page that came back short would tell of what was left out, and would break paging."""
        view, kinds = QueryView.of(wanted), set(wanted.kinds or ())
        is_window = view.top_level is True or view.thread_window is True
        is_view = is_window or (view.feed_types, view.depth_limit) != (None, None)
        if is_view:  # A view cannot be refilled, so it must find nothing that would be left out.
            kinds = set(PLAIN_CHANNEL_KINDS.intersection(kinds or PLAIN_CHANNEL_KINDS))
            wanted = replace(wanted, kinds=kinds)
        is_plain = bool(kinds) and kinds <= PLAIN_CHANNEL_KINDS
        if (is_plain or is_view) and tags.channels_wanted(wanted) is None:
            if not (readable := await visibility.channels()):
                return []
            if is_view or len(readable) <= _MAX_NAMED_CHANNELS:
                wanted = _in_channels(wanted, readable)
        if is_view or _is_narrow(wanted) or (kinds and kinds <= PUBLIC_KINDS) or wanted.limit == 0:
            return await visibility.among(await self._http.query(wanted))
        if wanted.search is not None:
            return await self._search_page(wanted, view.page, visibility)
        return await self._refilled_page(wanted, view.page, visibility)

    async def _refilled_page(
        self, wanted: Filter, number: int, visibility: GuestVisibility
    ) -> list[Event]:
        """Pages are counted here, since the relay would count the hidden rows too."""
        limit = min(wanted.limit or _ROWS, _ROWS)
        wanted = replace(wanted, extensions={})
        kept: list[Event] = []
        for attempt in range(_MAX_PAGES):
            page = await self._http.query(wanted)
            kept += await visibility.among(page)
            is_whole = (attempt, number) == (0, 1) and len(kept) == len(page)
            if not page or is_whole or len(kept) >= number * limit:
                return kept[(number - 1) * limit : number * limit]
            wanted = replace(wanted.older_than(page[-1]), limit=max(limit, _REFILL_ROWS))
        raise InvalidInput(_TOO_WIDE)

    async def _search_page(
        self, wanted: Filter, number: int, visibility: GuestVisibility
    ) -> list[Event]:
        """Hits are in order of relevance, so a page can only be counted from the first."""
        limit = wanted.limit or _SEARCH_ROWS
        kept: list[Event] = []
        seen: set[Event] = set()
        for theirs in range(1, _MAX_PAGES + 1):
            extensions = {**wanted.extensions, "page": theirs}
            hits = replace(wanted, limit=_SEARCH_ROWS, extensions=extensions)
            # An older Buzz relay gives the first page again.
            page = [each for each in await self._http.query(hits) if each not in seen]
            seen.update(page)
            kept += await visibility.among(page)
            if not page or len(kept) >= number * limit:
                return kept[(number - 1) * limit : number * limit]
        raise InvalidInput(_TOO_WIDE)


def _is_narrow(wanted: Filter) -> bool:
    """Whether the guests can read all that it finds, given that they can read its channels."""
    kinds = set(wanted.kinds or ())
    return bool(kinds) and kinds <= PLAIN_CHANNEL_KINDS and tags.channels_wanted(wanted) is not None


def _in_channels(wanted: Filter, channels: Sequence[str]) -> Filter:
    return replace(wanted, tags={**wanted.tags, tags.CHANNEL: channels})
