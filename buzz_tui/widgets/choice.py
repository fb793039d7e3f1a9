"""One of a few options. The arrow keys choose, with no second key to confirm."""

from collections.abc import Mapping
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

    class Changed(Message):
        pass

    class Confirmed(Message):
        pass

    def __init__(self, notes: Mapping[str, str], value: str = "") -> None:
        """`notes` gives each option's name and a few words on it."""
        super().__init__()
        self._notes = notes
        self._index = list(notes).index(value) if value in notes else 0

    @property
    def value(self) -> str:
        return list(self._notes)[self._index]

    def render(self) -> Content:
        widest = max(map(len, self._notes))
        return Content("\n").join(
            Content.assemble(
                ("● ", "$accent") if name == self.value else ("○ ", "$quiet"),
                (name.ljust(widest + 2), "bold" if name == self.value else ""),
                (note, "$quiet"),
            )
            for name, note in self._notes.items()
        )

    def on_click(self, click: events.Click) -> None:
        self.action_move(click.y - self._index)

    def action_move(self, step: int) -> None:
        self._index = (self._index + step) % len(self._notes)
        self.post_message(self.Changed())
        self.refresh()

    def action_confirm(self) -> None:
        self.post_message(self.Confirmed())
