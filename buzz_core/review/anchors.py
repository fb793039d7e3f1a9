"""Tie a comment to lines of a file's diff, and find them again once the change has moved on."""

from collections import deque
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from buzz_core.diff_rows import DiffRow
from buzz_core.protocol.reviews import MAX_QUOTED_CHARACTERS, MAX_QUOTED_LINES, Anchor

_NEAR = 3
"""In lines of the original. A diff may put the same new lines a little higher or lower."""
_DISTINCT_CHARACTERS = 12
_LIKE = 0.5
_MAX_COMPARED = 200


class Location(NamedTuple):
    line: int
    last_line: int
    is_old: bool
    has_changed: bool = False
    """Whether the lines no longer read as they did. It is then the likeliest place."""


class _Line(NamedTuple):
    number: int
    base: int
    text: str
    is_context: bool


class FileLines:
    """The rows of one file's whole diff, by side."""

    def __init__(self, path: str, rows: Sequence[DiffRow]) -> None:
        self._path = path
        self._sides: dict[bool, dict[int, _Line]] = {False: {}, True: {}}
        next_old, replaced = 1, deque[int]()
        for row in (each for each in rows if each.is_code):
            if row.sign == " ":
                replaced.clear()
            base = row.old or (replaced.popleft() if replaced else next_old)
            replaced += [row.old] if row.sign == "-" else []
            next_old, text = row.old + 1 if row.old else next_old, row.text[:MAX_QUOTED_CHARACTERS]
            for is_old, number in ((True, row.old), (False, row.new)):
                if number:
                    self._sides[is_old][number] = _Line(number, base, text, row.sign == " ")

    def has(self, line: int, *, is_old: bool) -> bool:
        return line in self._sides[is_old]

    def anchor(self, first: int, texts: Sequence[str], *, is_old: bool, last: int = 0) -> Anchor:
        """`texts` are the lines from `first` on, or with `last` only the first few of them."""
        found = self._sides[is_old].get(first)
        base = found.base if found else first if is_old else self._across(first, to_old=True)
        quoted = tuple(text[:MAX_QUOTED_CHARACTERS] for text in texts[:MAX_QUOTED_LINES])
        is_context = found is None or found.is_context
        last = last or first + len(texts) - 1
        return Anchor(self._path, first, last, is_old, quoted, base, is_context)

    def texts(self, first: int, last: int, *, is_old: bool) -> list[str]:
        side = self._sides[is_old]
        return [side[n].text if n in side else "" for n in range(first, last + 1)]

    def locate(self, anchor: Anchor, *, is_current: bool) -> Location:
        span, side = anchor.last_line - anchor.line, self._sides[anchor.is_old]
        if is_current or not anchor.quoted:
            return Location(anchor.line, anchor.last_line, anchor.is_old, not is_current)
        if anchor.is_old:  # The original stays as it is, so only its removal can have changed.
            is_removed = anchor.line in side and not side[anchor.line].is_context
            return Location(anchor.line, anchor.last_line, True, not is_removed)
        if anchor.is_context and anchor.base_line not in self._sides[True]:
            line = self._across(anchor.base_line, to_old=False)
            return Location(line, line + span, False)
        if line := self._same_text(anchor):
            pairs = enumerate(anchor.quoted, line)
            has_changed = any(side[n].text != text for n, text in pairs if n in side)
            return Location(line, line + span, False, has_changed)
        line = self._likeliest(anchor)
        return Location(line, line + span, False, True)

    def _same_text(self, anchor: Anchor) -> int:
        same = [x for x in self._sides[False].values() if x.text == anchor.quoted[0]]
        if len(same) == 1 and len(anchor.quoted[0].strip()) >= _DISTINCT_CHARACTERS:
            return same[0].number
        near = [x for x in same if abs(x.base - anchor.base_line) <= _NEAR]
        # The line itself may have been rewritten, and its neighbour read the same.
        near = [x for x in near if not x.is_context or x.base == anchor.base_line]

        def rank(each: _Line) -> tuple[bool, int]:
            following = self.texts(each.number, each.number + len(anchor.quoted) - 1, is_old=False)
            return tuple(following) != anchor.quoted, abs(each.number - anchor.line)

        return min(near, key=rank).number if near else 0

    def _likeliest(self, anchor: Anchor) -> int:
        lines = self._sides[False].values()
        near = [x for x in lines if abs(x.base - anchor.base_line) <= _NEAR and not x.is_context]
        near = sorted(near, key=lambda each: abs(each.number - anchor.line))[:_MAX_COMPARED]
        if not near:
            return self._across(anchor.base_line, to_old=False)
        likeness = {x: SequenceMatcher(None, x.text, anchor.quoted[0]).ratio() for x in near}
        best = max(near, key=likeness.__getitem__)
        return (best if likeness[best] >= _LIKE else near[0]).number

    def _across(self, line: int, *, to_old: bool) -> int:
        """Return an unchanged line's number on the other side."""
        pairs = ((x.number, x.base) for x in self._sides[False].values() if x.is_context)
        before = [(new, old) for new, old in pairs if (new if to_old else old) <= line]
        shift = before[-1][0] - before[-1][1] if before else 0
        return max(line - shift if to_old else line + shift, 1)
