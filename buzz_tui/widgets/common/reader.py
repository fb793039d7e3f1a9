"""A long text to scroll through."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from buzz_tui.widgets.common import vim


class Reader(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = vim.scrolling()

    def __init__(self) -> None:
        super().__init__()
        self._source: Callable[[int], Sequence[Text]] = lambda _: []
        self._lines: Sequence[Text] = []
        self._width = 0
        self._follows = False
        self._top_line: Callable[[], int] | None = None
        self._placed_at = 0

    def show(self, source: Callable[[int], Sequence[Text]], *, follow: bool = False) -> None:
        """`source` gives the lines for a width. With `follow`, a view of the end stays there."""
        self._source, self._width, self._follows = source, 0, follow
        self._top_line = None
        self.on_resize()

    def show_change(self, source: Callable[[int], list[Text]]) -> None:
        """Show a new version of the text, with the first line that differs in view."""
        before = self._lines
        self.show(source)
        pairs = enumerate(zip_longest(before, self._lines))
        first = next((y for y, (old, new) in pairs if old != new), None)
        top, height = self.scroll_offset.y, self.size.height
        if before and first is not None and not top <= first < top + height - 2:
            self.scroll_to(y=first - height // 2, animate=False, immediate=True, force=True)

    def reveal(self, score: Callable[[str], int]) -> None:
        """Scroll to the first of the lines that score highest."""

        def top_line() -> int:
            lines = self._lines
            best = max(range(len(lines)), key=lambda y: score(lines[y].plain), default=0)
            return best - self.size.height // 2

        self.place(top_line)

    def place(self, top_line: Callable[[], int]) -> None:
        """Scroll there now and after each layout, which may be yet to come, until the user does."""
        self._top_line = top_line
        # Forced, since Textual does not scroll before it has drawn the scrollbar.
        self.scroll_to(y=top_line(), animate=False, immediate=True, force=True)
        self._placed_at = self.scroll_offset.y

    def on_resize(self) -> None:
        width = self.scrollable_content_region.width
        if width > 0 and width != self._width:
            was_at_end = self.scroll_offset.y + self.size.height >= len(self._lines)
            self._lines = self._source(width)
            self._width = width
            self.virtual_size = Size(0, len(self._lines))
            if self._follows and was_at_end:
                self.scroll_end(animate=False, force=True)
            self.refresh()
        if self._top_line and self.scroll_offset.y == self._placed_at:
            self.place(self._top_line)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        # Lines may be drawn on demand, so only those that are selected are asked for.
        first = selection.start.y if selection.start else 0
        lines = self._lines[first : selection.end.y + 1 if selection.end else None]
        return selection.extract("\n" * first + "\n".join(x.plain.rstrip() for x in lines)), "\n"

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = Text.assemble(*self._lines[y : y + 1])
        if span := self.text_selection and self.text_selection.get_span(y):
            line.stylize("reverse", span[0], None if span[1] == -1 else span[1])
        strip = Strip(line.render(self.app.console)).adjust_cell_length(self._width)
        return strip.apply_style(self.rich_style).apply_offsets(0, y)
