"""One of a few options. The arrow keys choose, with no second key to confirm."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget


class Choice(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,left,k", "move(-1)"),
        Binding("down,right,j", "move(1)"),
        Binding("enter", "confirm"),
    ]

    @dataclass
    class Changed(Message):
        choice: "Choice"

    class Confirmed(Message):
        pass

    def __init__(
        self, notes: Mapping[str, str], value: str = "", *, in_a_row: bool = False
    ) -> None:
        """`notes` gives each option's name and a few words on it."""
        super().__init__()
        self._notes, self._in_a_row = notes, in_a_row
        self._index = list(notes).index(value) if value in notes else 0

    @property
    def value(self) -> str:
        return list(self._notes)[self._index]

    def offer(self, notes: Mapping[str, str]) -> None:
        """Replace the options. The chosen one stays if it is among them."""
        value, self._notes = self.value, notes
        self._index = list(notes).index(value) if value in notes else 0
        self.refresh(layout=True)

    def render(self) -> Content:
        widest = -2 if self._in_a_row else max(map(len, self._notes))
        return Content("  " if self._in_a_row else "\n").join(
            Content.assemble(
                ("● ", "$accent") if name == self.value else ("○ ", "$quiet"),
                (name.ljust(widest + 2), "bold" if name == self.value else ""),
                (note, "$quiet"),
            )
            for name, note in self._notes.items()
        )

    def on_click(self, click: events.Click) -> None:
        ends = accumulate(len(name) + 4 for name in list(self._notes)[:-1])
        chosen = sum(end < click.x for end in ends) if self._in_a_row else click.y
        if chosen != self._index:
            self.action_move(chosen - self._index)

    def action_move(self, step: int) -> None:
        self._index = (self._index + step) % len(self._notes)
        self.post_message(self.Changed(self))
        self.refresh()

    def action_confirm(self) -> None:
        self.post_message(self.Confirmed())
