"""One of a few options. The arrow keys choose, with no second key to confirm."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

T = TypeVar("T")

Label = str | tuple[str, str]
"""An option's name, or its name and a few words on it."""


class Choice(Widget, Generic[T], can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,left,k", "move(-1)"),
        Binding("down,right,j", "move(1)"),
        Binding("enter", "confirm"),
    ]

    @dataclass
    class Changed(Message):
        choice: Widget

    class Confirmed(Message):
        pass

    def __init__(
        self, options: Mapping[T, Label], value: T | None = None, *, in_a_row: bool = False
    ) -> None:
        super().__init__()
        self._in_a_row = in_a_row
        self.offer(options, value)

    def offer(self, options: Mapping[T, Label], value: T | None) -> None:
        """Replace the options. If `value` is not among them, the first is chosen."""
        self._options = {x: (y, "") if isinstance(y, str) else y for x, y in options.items()}
        self.value = value if value is not None and value in options else next(iter(options))
        self.refresh(layout=True)

    def render(self) -> Content:
        widest = -2 if self._in_a_row else max(len(name) for name, _ in self._options.values())
        return Content("  " if self._in_a_row else "\n").join(
            Content.assemble(
                ("● ", "$accent") if value == self.value else ("○ ", "$quiet"),
                (name.ljust(widest + 2), "bold" if value == self.value else ""),
                ("" if self._in_a_row else note, "$quiet"),
            )
            for value, (name, note) in self._options.items()
        )

    def on_click(self, click: events.Click) -> None:
        ends = accumulate(len(name) + 4 for name, _ in list(self._options.values())[:-1])
        chosen = sum(end < click.x for end in ends) if self._in_a_row else click.y
        if step := chosen - list(self._options).index(self.value):
            self.action_move(step)

    def action_move(self, step: int) -> None:
        values = list(self._options)
        self.value = values[(values.index(self.value) + step) % len(values)]
        self.post_message(self.Changed(self))
        self.refresh()

    def action_confirm(self) -> None:
        self.post_message(self.Confirmed())


class Stepper(Choice[T]):
    """For any number of options in one row. Only the chosen one shows."""

    def render(self) -> Content:
        values = list(self._options)
        place = f"  ‹ {values.index(self.value) + 1} of {len(values)} ›" if values[1:] else ""
        return Content.assemble(self._options[self.value][0], (place, "$quiet"))

    def on_click(self, click: events.Click) -> None:
        click.prevent_default()
        self.action_move(1)


class ChoiceGrid(Choice[T]):
    """For more options than a form has rows. Only the chosen one's note is shown, below them."""

    COLUMNS = 4
    dimmed: Collection[T] = ()

    def render(self) -> Content:
        cells = [
            Content.assemble(
                ("● ", "$accent") if value == self.value else (self._mark(value), "$quiet"),
                (name, "bold" if value == self.value else "$quiet" if value in self.dimmed else ""),
            ).truncate(self._cell_width, pad=True)
            for value, (name, _) in self._options.items()
        ]
        starts = range(0, len(cells), self.COLUMNS)
        rows = [Content().join(cells[start : start + self.COLUMNS]).rstrip() for start in starts]
        color = "$warning" if self.value in self.dimmed else "$quiet"
        return Content("\n").join([*rows, Content.styled(self._options[self.value][1], color)])

    def on_click(self, click: events.Click) -> None:
        click.prevent_default()
        column = min(max(click.x - self.gutter.left, 0) // self._cell_width, self.COLUMNS - 1)
        if (chosen := click.y * self.COLUMNS + column) < len(self._options):
            self.action_move(chosen - list(self._options).index(self.value))

    @property
    def _cell_width(self) -> int:
        return max(len(name) for name, _ in self._options.values()) + 4

    def _mark(self, value: T) -> str:
        return "· " if value in self.dimmed else "○ "
