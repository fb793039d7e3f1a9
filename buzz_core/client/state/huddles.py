"""A channel's huddles, from their events in any order of arrival."""

import time
from bisect import insort
from collections import Counter, defaultdict

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.kinds import Kind

_EMPTY_SECONDS = 300
"""Buzz's relay never ends a huddle that nobody joined."""


class Huddle(msgspec.Struct, frozen=True):
    room: str
    start_id: str | None
    """The event that started it. `None` while that is further back than what has been read."""
    present: tuple[str, ...]
    attended: tuple[str, ...]
    ended_at: int | None


class HuddleList:
    def __init__(self) -> None:
        self._events: defaultdict[str, list[Event]] = defaultdict(list)
        self._rooms: dict[str, str] = {}
        """By the id of each event."""
        self._ended: set[str] = set()

    def apply(self, event: Event) -> bool:
        """Return whether it names a room."""
        try:
            room = huddles.room_of(event)
        except InvalidInput:
            return False
        if event.id not in self._rooms:
            self._rooms[event.id] = room
            insort(self._events[room], event, key=tags.order_of)
        if event.kind == Kind.HUDDLE_ENDED:
            self._ended.add(room)
        return True

    def mark_ended(self, room: str) -> None:
        """For one that the relay refuses, although no event says that it has ended."""
        self._ended.add(room)

    def started_by(self, event_id: str) -> Huddle | None:
        return self.get(self._rooms.get(event_id, ""))

    def live(self) -> Huddle | None:
        """Of several, the oldest, so that two people who start at once meet."""
        found = (self.get(room) for room in self._in_order(self._events.keys() - self._ended))
        return next((each for each in found if each and each.ended_at is None), None)

    def latest(self) -> Huddle | None:
        return self.get(self._in_order({*self._events})[-1]) if self._events else None

    def get(self, room: str) -> Huddle | None:
        if not (events := self._events.get(room)):
            return None
        sockets: Counter[str] = Counter()  # One key may have several.
        for event in events:
            step = {Kind.HUDDLE_JOINED: 1, Kind.HUDDLE_LEFT: -1}.get(Kind(event.kind))
            for key in tags.people_of(event) if step else ():
                sockets[key] = max(sockets[key] + (step or 0), 0)
        present, last = tuple(+sockets), events[-1].created_at
        is_over = room in self._ended or (not present and time.time() > last + _EMPTY_SECONDS)
        start = next((x.id for x in events if x.kind == Kind.HUDDLE_STARTED), None)
        return Huddle(
            room, start, () if is_over else present, (*sockets,), last if is_over else None
        )

    def _in_order(self, rooms: set[str]) -> list[str]:
        return sorted(rooms, key=lambda room: tags.order_of(self._events[room][0]))
