"""A list of rows with the shared movement keys, which stops at its ends."""

from typing import ClassVar

from textual.binding import BindingType
from textual.geometry import clamp
from textual.widgets import OptionList

from buzz_tui.widgets.common import vim


class RowList(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = vim.movement()

    def __init__(self, *, can_focus: bool = True) -> None:
        super().__init__(compact=True)
        self.can_focus = can_focus

    def action_step(self, rows: int) -> None:
        stops = [index for index, option in enumerate(self.options) if not option.disabled]
        if self.highlighted in stops:
            wanted = stops.index(self.highlighted) + rows
            self.highlighted = stops[clamp(wanted, 0, len(stops) - 1)]
            if self.highlighted == stops[0]:
                self.scroll_home(animate=False)  # To show any heading above it.

    def action_page(self, fraction: float) -> None:
        rows_in_view = self.size.height * self.option_count / max(self.virtual_size.height, 1)
        self.action_step(round(fraction * rows_in_view))

    def action_end(self, last: bool) -> None:
        self.action_step(self.option_count * (1 if last else -1))
