"""Find messages and canvases by words and by `from:`, `in:`, `before:` and `after:`."""

import asyncio
import re
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from buzz_core.batches import batched
from buzz_core.client.api.queries import Queries
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import canvas, channels, search, views
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS

PAGE = 30
_FILTERS_PER_REQUEST = 10
_OPERATOR = re.compile(r'(?<!\S)(from|in|before|after):(?:"([^"]*)"|(\S*))', re.IGNORECASE)


class MessageSearch:
    """One query, read a page at a time."""

    def __init__(self, query: str, state: RelayState, http: HttpClient) -> None:
        self.words = _OPERATOR.sub("", query).split()
        self.has_more = True
        self._state = state
        self._http = http
        self._pages = 0
        self._seen: set[str] = set()
        self._wanted = Filter(kinds=MESSAGE_KINDS, limit=PAGE, search=" ".join(self.words) or None)
        for name, quoted, bare in _OPERATOR.findall(query):
            self._wanted = _narrowed(self._wanted, name.lower(), quoted or bare, state)

    @property
    def wanted(self) -> Filter:
        """Its words, authors, channels and dates, for what the relay cannot search."""
        return self._wanted

    async def next_page(self) -> list[Message]:
        """With words the best come first, and without them the newest."""
        if self.words:
            self._pages += 1
            page = await self._http.query(views.search_page(self._wanted, self._pages))
        elif page := await Queries(self._http).page_of_whole_seconds(self._wanted):
            self._wanted = replace(self._wanted, until=max(page[-1].created_at - 1, 0))
        # An older Buzz relay gives its first page every time.
        found = [event for event in page if event.id not in self._seen]
        self._seen |= {event.id for event in found}
        self.has_more = len(page) >= PAGE and bool(found)
        return await Queries(self._http).as_edited(found)

    async def canvases(self) -> dict[str, Canvas]:
        """Return by channel the canvases that match in their newest revision, the newest first.

        They are matched here, since a relay that indexed them would find old revisions too.
        """
        wanted = replace(self._wanted, kinds=None)
        if wanted.search is None:
            return {}
        heads = list(map(canvas.newest, tags.channels_wanted(wanted) or self._state.conversations))
        batches = batched(heads, _FILTERS_PER_REQUEST)
        pages = await asyncio.gather(*(self._http.query(*batch) for batch in batches))
        events = sorted((x for page in pages for x in page), key=tags.order_of, reverse=True)
        return {
            tags.channel_of(event) or "": Canvas.parse(event)
            for event in events
            if wanted.matches(event) and search.matches(event.content, wanted.search)
        }


def _narrowed(wanted: Filter, operator: str, value: str, state: RelayState) -> Filter:
    if not value:
        raise InvalidInput(f"Write something after {operator}:, with no space between.")
    if operator == "from":
        key = state.me if value.lower() == "me" else state.people.find(value)
        return replace(wanted, authors=[*(wanted.authors or ()), key])
    if operator == "in":
        direct = (each for each in state.conversations.values() if each.is_direct)
        titled = (
            each for each in direct if state.title_of(each).lower() == value.lstrip("@").lower()
        )
        conversation = state.named(value) or next(titled, None)
        if conversation is None:
            raise channels.not_found(value)
        named = [*(tags.channels_wanted(wanted) or ()), conversation.id]
        return replace(wanted, tags={tags.CHANNEL: named})
    if operator == "before":
        return replace(wanted, until=max(_midnight(value, days_later=0) - 1, 0))
    return replace(wanted, since=_midnight(value, days_later=1))


def _midnight(text: str, days_later: int) -> int:
    today = date.today()
    try:
        named = {"today": today, "yesterday": today - timedelta(1)}.get(text.lower())
        day = (named or date.fromisoformat(text)) + timedelta(days_later)
        return max(int(datetime.combine(day, time()).timestamp()), 0)
    except (ValueError, OverflowError):
        raise InvalidInput("Write a date as 2026-03-31, today or yesterday.") from None
