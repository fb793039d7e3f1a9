"""Text that is being selected with the mouse."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.style import Style
from textual.geometry import Offset
from textual.strip import Strip

from buzz_tui.widgets.timeline.rows import INDENT


@dataclass
class Drag:
    start: Offset
    end: Offset
    margin: int
    """How many cells at each side hold no text."""

    @property
    def has_moved(self) -> bool:
        return self.start != self.end

    def text(self, strips: Sequence[Strip]) -> str:
        lines = []
        for strip, span in self._spans(strips):
            if span:
                words = strip.crop(*span).text.rstrip()
                lines.append(words.removeprefix(INDENT) if span[0] == self.margin else words)
        return "\n".join(lines)

    def shown_on(self, strips: Sequence[Strip]) -> list[Strip]:
        return [_reversed(strip, *span) if span else strip for strip, span in self._spans(strips)]

    def _spans(self, strips: Sequence[Strip]) -> list[tuple[Strip, tuple[int, int] | None]]:
        first, last = sorted((self.start, self.end), key=lambda point: (point.y, point.x))
        spans: list[tuple[Strip, tuple[int, int] | None]] = []
        for y, strip in enumerate(strips):
            edge = strip.cell_length - self.margin
            left = min(max(first.x if y == first.y else 0, self.margin), edge)
            right = min(max(last.x + 1, left) if y == last.y else edge, edge)
            spans.append((strip, (left, right) if first.y <= y <= last.y else None))
        return spans


def _reversed(strip: Strip, left: int, right: int) -> Strip:
    chosen = strip.crop(left, right).apply_style(Style(reverse=True))
    return Strip.join([strip.crop(0, left), chosen, strip.crop(right, strip.cell_length)])
