"""Which lines of a timeline are in view. It measures only the entries near them."""

from collections.abc import Callable
from dataclasses import dataclass

from buzz_core.client.state.entries import Entry, EntryList


@dataclass(frozen=True)
class Anchor:
    """The top of the view, as a distance from the end of one entry.

    So older history, and changes to that entry or above it, never move the text.
    """

    entry: Entry
    lines_left: int


@dataclass(frozen=True)
class Viewport:
    entries: EntryList
    height_of: Callable[[int], int]
    height: int

    def at_bottom(self) -> list[tuple[int, int]]:
        """Return the entry and the row within it of each line in view."""
        return self._from(len(self.entries), -self.height)

    def at(self, anchor: Anchor) -> list[tuple[int, int]]:
        index = self.entries.place_of(anchor.entry)
        is_there = index < len(self.entries) and self.entries[index].id == anchor.entry.id
        row = self.height_of(index) - anchor.lines_left if is_there else 0
        return self.starting(index, row)

    def starting(self, index: int, row: int) -> list[tuple[int, int]]:
        """`row` may lie outside that entry, on either side."""
        lines = self._from(index, row)
        return lines if len(lines) == self.height else self.at_bottom()

    def anchor_of(self, lines: list[tuple[int, int]]) -> Anchor | None:
        """Return `None` for a view that is at the bottom."""
        last = len(self.entries) - 1
        if not lines or lines[-1] == (last, self.height_of(last) - 1):
            return None
        index, row = lines[0]
        return Anchor(self.entries[index], self.height_of(index) - row)

    def _from(self, index: int, row: int) -> list[tuple[int, int]]:
        while row < 0 and index > 0:
            index -= 1
            row += self.height_of(index)
        row = max(row, 0)
        lines: list[tuple[int, int]] = []
        while index < len(self.entries) and len(lines) < self.height:
            height = self.height_of(index)
            lines += [(index, n) for n in range(row, min(height, row + self.height - len(lines)))]
            index = index + 1
            row = max(row - height, 0)
        return lines
