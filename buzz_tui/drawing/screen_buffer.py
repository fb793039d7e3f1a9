"""The screen as Textual last drew it, and as the terminal was last told it."""

import os

from rich.color import ColorSystem
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.geometry import Size
from textual.strip import Strip

from buzz_tui.drawing.cells import CellRow
from buzz_tui.drawing.changes import changes, move_to


class ScreenBuffer:
    def __init__(self, colors: ColorSystem) -> None:
        self.size = Size(0, 0)
        self._colors = colors
        # GNU screen's `bce` is off by default. tmux may use the same TERM.
        self._can_erase = "TMUX" in os.environ or not os.getenv("TERM", "").startswith("screen")
        self._strips: list[Strip] = []
        self._shown: list[CellRow] = []
        self._unsent: set[int] = set()
        self._uncleared: set[int] = set()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def forget_shown(self) -> None:
        """The terminal may show anything, so the next frame is sent whole."""
        self._shown = [CellRow.unknown(self.size.width)] * self.size.height
        self._unsent = set(range(self.size.height))
        self._uncleared = set(self._unsent)

    def apply(self, update: LayoutUpdate | ChopsUpdate, size: Size) -> None:
        if size != self.size:
            self.size = size
            kept = self._strips + [Strip([])] * size.height
            self._strips = [strip.adjust_cell_length(size.width) for strip in kept[: size.height]]
            self.forget_shown()
        if isinstance(update, LayoutUpdate):
            for y, strips in enumerate(update.strips):
                self._put(Strip.join(strips), y, 0, size.width)
            return
        for y, left, right in update.spans:
            if y < size.height:
                chops = zip(update.chops[y].items(), update.chop_ends[y], strict=False)
                for (x, strip), end in chops:
                    if strip is not None and x < right and end > left:
                        self._put(strip, y, x, end)

    def take(self, only_row: int | None = None) -> str:
        """Return the sequences for what has changed, which then counts as shown."""
        rows = self._unsent if only_row is None else self._unsent & {only_row}
        shown, self._shown = self._shown, list(self._shown)
        for y in rows:
            self._shown[y] = CellRow.of(self._strips[y], self._colors)
        self._unsent = self._unsent - rows
        clearing = "".join(f"{move_to(0, y)}\x1b[K" for y in sorted(rows & self._uncleared))
        self._uncleared -= rows
        return clearing + changes(shown, self._shown, can_erase=self._can_erase)

    def _put(self, strip: Strip, y: int, left: int, right: int) -> None:
        line, width = self._strips[y], self.size.width
        parts = (
            line.crop(0, left),
            strip.adjust_cell_length(right - left),
            line.crop(right, width),
        )
        self._strips[y] = Strip([segment for part in parts for segment in part], width)
        self._unsent.add(y)
