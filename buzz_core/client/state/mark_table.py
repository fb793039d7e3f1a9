"""What I have read and what I marked unread, under the keys of `read_state` and two of our own."""

from collections.abc import Mapping

from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat import read_state
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.chat.read_state import MESSAGE, THREAD, Override
from buzz_core.protocol.tags import Order

UNREAD: Order = (0, 0, "")
"""The read mark of a channel that was never opened."""
LAST_MESSAGE: Order = (read_state.MAX_NUMBER, 0, "")
"""Where a mark as unread begins if its client did not say."""

HERE = "here:"
"""How far a channel was read on this machine. Not shared."""
AHEAD = "ahead:"
"""A mark that came dated in the future, and counted only up to its arrival. Not shared."""

Marks = dict[str, Order]
"""A counter stands in the place of the seconds."""


class MarkTable:
    def __init__(self) -> None:
        self._marks: Marks = {}

    def __getitem__(self, key: str) -> Order:
        return self._marks.get(key, UNREAD)

    def clear(self) -> None:
        self._marks.clear()

    def advance(self, marks: Mapping[str, Order]) -> Marks:
        """Move marks, only ever forwards. Return those that moved."""
        moved = {key: mark for key, mark in marks.items() if mark > self[key]}
        self._marks |= moved
        return moved

    def read_up_to(self, channel: str, thread: Thread | None) -> Order:
        return max(self[channel], self[THREAD + thread.root]) if thread else self[channel]

    def has_read(self, message: Message) -> bool:
        is_passed = message.order < self.read_up_to(message.channel, message.thread)
        return is_passed or MESSAGE + message.id in self._marks

    def unread_mark(self, channel: str) -> int:
        """Return the number of a channel's mark as unread, or 0 if none holds."""
        override = self._override(channel)
        return override.sets if override.sets and override.holds(self._shared_time(channel)) else 0

    def unread_from(self, channel: str) -> Order | None:
        number = self.unread_mark(channel)
        start = self._marks.get(read_state.start_key(channel, number)) if number else None
        return (start or LAST_MESSAGE) if number else None

    def to_set_unread(self, channel: str, start: Order) -> Marks:
        number = self._override(channel).highest + 1
        if number > read_state.MAX_NUMBER:
            raise InvalidInput("This channel cannot be marked unread again.")
        sets, _, baseline = read_state.override_keys(channel)
        return {
            sets: (number, 0, ""),
            baseline: (self._shared_time(channel), 0, ""),
            read_state.start_key(channel, number): (start[0], start[1], ""),
        }

    def to_clear_unread(self, channel: str) -> Marks:
        number = self.unread_mark(channel)
        _, clears, _ = read_state.override_keys(channel)
        return {clears: (min(number + 1, read_state.MAX_NUMBER), 0, "")} if number else {}

    def as_shared(self) -> list[dict[str, int]]:
        times = {k: x[0] for k, x in self._marks.items() if ":" not in k or k.startswith(MESSAGE)}
        kept: dict[str, int] = {}
        for channel in {read_state.subject_of(k) for k in self._marks if read_state.is_override(k)}:
            kept |= self._override(channel).as_shared(channel, self._shared_time(channel))
            start = read_state.start_key(channel, self.unread_mark(channel))
            kept |= {key: self[key][0] for key in (channel, start) if key in self._marks}
        return read_state.in_records(kept, times)

    def _override(self, channel: str) -> Override:
        return Override(*(self[key][0] for key in read_state.override_keys(channel)))

    def _shared_time(self, channel: str) -> int:
        """How far other clients take it to be read."""
        return max(self[channel], self[AHEAD + channel])[0]
