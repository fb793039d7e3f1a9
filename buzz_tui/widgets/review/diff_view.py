"""One file's diff, with a cursor that can select lines."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from buzz_core.diff_rows import DiffRow
from buzz_tui.theme import palette
from buzz_tui.widgets.common import vim
from buzz_tui.widgets.review.comment_card import CommentCard
from buzz_tui.widgets.review.diff_layout import DiffLayout, Item

_MARGIN_ROWS = 2


class DiffView(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = vim.movement()

    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self._has_colors = False
        self._source: Callable[[int], DiffLayout] | None = None
        self.diff_layout: DiffLayout | None = None
        self._width = self._y = 0
        self._range_start: int | None = None

    @property
    def item(self) -> Item | None:
        layout = self.diff_layout
        return layout.items[layout.index_at(self._y)] if layout else None

    @property
    def is_selecting(self) -> bool:
        return self._range_start is not None

    @property
    def selected_rows(self) -> list[DiffRow]:
        if not (layout := self.diff_layout):
            return []
        rows = (layout.row_of(layout.items[index]) for index in self._selected)
        return [row for row in rows if row and row.is_code]

    @property
    def nearest_row(self) -> DiffRow | None:
        """The line that the cursor is on, or the last before it, or else the first."""
        if not (layout := self.diff_layout):
            return None
        here = layout.index_at(self._y)
        rows = map(layout.row_of, (*layout.items[here::-1], *layout.items[here:]))
        return next((row for row in rows if row and row.is_code), None)

    def show(self, source: Callable[[int], DiffLayout], *, keeps_place: bool) -> None:
        """`source` gives the layout for a width."""
        if not keeps_place:
            self.diff_layout, self._y, self._range_start = None, 0, None
        self._source, self._width = source, 0
        self.on_resize()

    def on_resize(self) -> None:
        width = self.scrollable_content_region.width
        if not (self._source and width > 0 and width != self._width):
            return
        earlier, item, row = self.diff_layout, self.item, self.nearest_row
        on_screen = self._y - self.scroll_offset.y
        self.diff_layout = layout = self._source(width - 1)
        layout.diff.is_colored = self._has_colors
        self._width, self.virtual_size = width, Size(0, len(layout))
        if earlier is None or earlier.items != layout.items:
            self._range_start = None
        self._y = layout.starts[_place_in(layout, item, row) if earlier else _first_change(layout)]
        self.scroll_to(y=self._y - on_screen if earlier else 0, animate=False, immediate=True)
        self._move_to(self._y)

    def toggle_range(self) -> None:
        is_over = self.is_selecting or not self.diff_layout
        self._range_start = None if is_over else self._selected.start
        self._move_to(self._y)

    def go_to_comment(self, step: int, *, from_edge: bool = False) -> bool:
        """Return whether there is one in that direction."""
        if layout := self.diff_layout:
            here, every = layout.index_at(self._y), range(len(layout.items))[::step]
            for index in (x for x in every if from_edge or (x - here) * step > 0):
                if isinstance(layout.items[index], CommentCard):
                    self._move_to(layout.starts[index])
                    return True
        return False

    def action_step(self, step: int) -> None:
        """What is too tall for the screen is passed line by line."""
        if layout := self.diff_layout:
            y = min(max(self._y + step, 0), len(layout) - 1)
            index = layout.index_at(y)
            if not self._is_tall(index):
                is_same = index == layout.index_at(self._y)
                y = layout.starts[min(max(index + step * is_same, 0), len(layout.items) - 1)]
            self._move_to(y)

    def action_page(self, fraction: float) -> None:
        rows = int(self.size.height * fraction)
        self.scroll_to(y=self.scroll_offset.y + rows, animate=False, immediate=True)
        self._move_to(self._y + rows)

    def action_end(self, last: bool) -> None:
        self._move_to(len(self.diff_layout or ()) if last else 0)

    def on_click(self, click: events.Click) -> None:
        if offset := click.get_content_offset(self):
            self._move_to(self.scroll_offset.y + offset.y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        layout, first = self.diff_layout, selection.start.y if selection.start else 0
        wanted = range(len(layout or ()))[first : selection.end.y + 1 if selection.end else None]
        lines = (f" {layout.line(y).plain.rstrip()}" for y in wanted if layout)
        return selection.extract("\n" * first + "\n".join(lines)), "\n"

    def render_line(self, y: int) -> Strip:
        y, line = y + self.scroll_offset.y, Text()
        if (layout := self.diff_layout) and y < len(layout):
            mark = "▌" if layout.index_at(y) in self._selected else " "
            line = Text.assemble((mark, palette().accent), layout.line(y))
            if layout.diff.rows and not self._has_colors:
                self._has_colors = True
                self.call_after_refresh(self._color)
        if span := self.text_selection and self.text_selection.get_span(y):
            line.stylize("reverse", span[0], None if span[1] == -1 else span[1])
        strip = Strip(line.render(self.app.console)).adjust_cell_length(self._width)
        return strip.apply_style(self.rich_style).apply_offsets(0, y)

    def _color(self) -> None:
        """Loading a lexer takes as long as all the rest, so the first text is painted before."""
        if self.diff_layout:
            self.diff_layout.diff.is_colored = True
            self.refresh()

    @property
    def _selected(self) -> range:
        here = self.diff_layout.index_at(self._y) if self.diff_layout else 0
        first, last = sorted((here, here if self._range_start is None else self._range_start))
        return range(first, last + 1)

    def _is_tall(self, index: int) -> bool:
        starts = self.diff_layout.starts if self.diff_layout else (0, 0)
        return starts[index + 1] - starts[index] > self.size.height - 2 * _MARGIN_ROWS

    def _move_to(self, y: int) -> None:
        if layout := self.diff_layout:
            self._y = y = min(max(y, 0), len(layout) - 1)
            index = layout.index_at(y)
            first, end = (y, y + 1) if self._is_tall(index) else layout.starts[index : index + 2]
            top = max(self.scroll_offset.y, end + _MARGIN_ROWS - self.size.height)
            self.scroll_to(y=min(top, first - _MARGIN_ROWS), animate=False, immediate=True)
        self.refresh()
        self.post_message(self.Moved())


def _first_change(layout: DiffLayout) -> int:
    rows = enumerate(map(layout.row_of, layout.items))
    return next((index for index, row in rows if row and row.sign in "+-"), 0)


def _place_in(layout: DiffLayout, item: Item | None, row: DiffRow | None) -> int:
    """Find where the cursor was, in a new layout of the same file."""
    found, rows = 0, layout.diff.rows
    for index, each in enumerate(layout.items):
        if isinstance(each, CommentCard):
            if isinstance(item, CommentCard) and each.id == item.id:
                return index
        elif isinstance(each, tuple) and any(n is not None and rows[n] == row for n in each):
            found = index
    return found
