"""A widget that is handed its visible lines, and sends the terminal only those that changed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest

from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget


class LineWidget(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._strips: Sequence[Strip] = ()
        self._fitted_to: Size | None = None

    def fit(self) -> None:
        """Paint for a new size. Unlike `on_resize`, it is called before the frame is drawn."""

    def on_hide(self) -> None:
        self._fitted_to = None

    def on_resize(self) -> None:
        self._fit_if_needed()

    def _size_updated(
        self, size: Size, virtual_size: Size, container_size: Size, layout: bool = True
    ) -> bool:
        has_changed = super()._size_updated(size, virtual_size, container_size, layout)
        self._fit_if_needed()
        return has_changed

    def _fit_if_needed(self) -> None:
        if self.size != self._fitted_to:
            self._fitted_to = self.size
            self.fit()

    @cached_property
    def base_style(self) -> Style:
        """Textual works `rich_style` out afresh each time, which is too slow for every line."""
        return self.rich_style

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self.__dict__.pop("base_style", None)

    def paint(self, strips: Sequence[Strip]) -> None:
        if not self.size.area:  # It is hidden, and may come back at the size that it had.
            self._fitted_to = None
        pairs = enumerate(zip_longest(self._strips, strips))
        changed = [y for y, (old, new) in pairs if old is not new and (not old or old != new)]
        self._strips = strips
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else self.fill(Strip([]))

    def strip_of(self, line: Text) -> Strip:
        return Strip(Text.assemble(line).render(self.app.console))

    def fill(self, strip: Strip, style: Style | None = None) -> Strip:
        """Give a line the widget's width and colours."""
        return strip.adjust_cell_length(self.size.width).apply_style(self.base_style + style)
