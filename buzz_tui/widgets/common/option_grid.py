"""Options to choose among or to tick, laid out in as many lines as they need."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget

from buzz_core.text import one_line

_CARDS_SHOWN = 5
_GAP = 2


class OptionGrid(Widget, can_focus=True):
    """The arrows move. Space ticks, or with `refusable` goes on to a cross."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "move(-1)"),
        Binding("right,l", "move(1)"),
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("space,x", "toggle_one"),
        Binding("enter", "confirm"),
    ]

    class Changed(Message):
        pass

    class Confirmed(Message):
        pass

    def __init__(
        self,
        labels: Mapping[str, str],
        chosen: Iterable[str],
        *,
        single: bool = False,
        refusable: bool = False,
    ) -> None:
        """A refused option stands in `chosen` with a ! before it."""
        super().__init__()
        self.labels = dict(labels)
        self.chosen = list(chosen)
        self._single, self._refusable = single, refusable
        ticked = (index for index, name in enumerate(labels) if name in self.chosen)
        self._index = next(ticked, 0) if single else 0

    @property
    def current(self) -> str:
        return list(self.labels)[self._index] if self.labels else ""

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Content:
        gap, lines = Content(" " * _GAP), self._lines(self.size.width)
        return Content("\n").join(gap.join(map(self._cell, line)) for line in lines)

    def on_click(self, click: events.Click) -> None:
        lines = self._lines(self.size.width)
        if not 0 <= click.y < len(lines):
            return
        start = self.gutter.left
        for name in lines[click.y]:
            end = start + self._cell(name).cell_length + _GAP
            if start <= click.x < end:
                self._index = list(self.labels).index(name)
                self.action_toggle_one()
            start = end

    def action_move(self, step: int) -> None:
        self._index = (self._index + step) % max(len(self.labels), 1)
        if self._single:
            self.action_toggle_one()
        self.refresh()

    def action_step(self, step: int) -> None:
        """Go a line up or down, or on to the next field. A single choice must not change by it."""
        lines = [] if self._single or not self.labels else self._lines(self.size.width)
        y = next((n for n, line in enumerate(lines) if self.current in line), 0)
        if 0 <= y + step < len(lines):
            x = min(lines[y].index(self.current), len(lines[y + step]) - 1)
            self.action_move(list(self.labels).index(lines[y + step][x]) - self._index)
        else:
            (self.screen.focus_next if step > 0 else self.screen.focus_previous)()

    def action_toggle_one(self) -> None:
        if not (name := self.current):
            return
        others = [] if self._single else [x for x in self.chosen if x.removeprefix("!") != name]
        if self._single or not {name, f"!{name}"} & {*self.chosen}:
            self.chosen = [*others, name]
        elif self._refusable and name in self.chosen:
            self.chosen = [*others, f"!{name}"]
        else:
            self.chosen = others
        self.post_message(self.Changed())
        self.refresh()

    def action_confirm(self) -> None:
        self.post_message(self.Confirmed())

    def _lines(self, width: int) -> list[list[str]]:
        lines: list[list[str]] = [[]]
        room = width + _GAP
        for name in self.labels:
            size = self._cell(name).cell_length + _GAP
            if size > room and lines[-1]:
                lines.append([])
                room = width + _GAP
            lines[-1].append(name)
            room -= size
        return lines

    def _cell(self, name: str) -> Content:
        is_on = name in self.chosen
        if is_on:
            mark, color = "●" if self._single else "■", "$accent"
        elif f"!{name}" in self.chosen:
            mark, color = "✗", "$error"
        else:
            mark, color = "○" if self._single else "□", "$quiet"
        is_current = self.has_focus and name == self.current and not self._single
        style = "reverse" if is_current else "bold" if is_on else ""
        return Content.assemble((f"{mark} ", color), (one_line(self.labels[name], 40), style))


class OptionCards(OptionGrid):
    """One to a row, each with a line about it."""

    def __init__(
        self, labels: Mapping[str, str], chosen: Iterable[str], notes: Mapping[str, Content]
    ) -> None:
        super().__init__(labels, chosen)
        self._notes = notes

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 2 * len(self._window) + (1 if self._has_footer else 0)

    def render(self) -> Content:
        lines = []
        for name in self._window:
            lines += [self._cell(name), Content("  ") + self._notes[name]]
        if self._has_footer:
            place = f"  {self._index + 1} of {len(self.labels)}"
            lines.append(Content.styled(place if self.labels else "None here yet.", "$quiet"))
        return Content("\n").join(line.truncate(self.size.width, ellipsis=True) for line in lines)

    def on_click(self, click: events.Click) -> None:
        click.prevent_default()
        if (row := click.y // 2) < len(self._window):
            self._index = list(self.labels).index(self._window[row])
            self.action_toggle_one()

    def _lines(self, width: int) -> list[list[str]]:
        return [[name] for name in self.labels]

    @property
    def _has_footer(self) -> bool:
        return not self.labels or len(self.labels) > _CARDS_SHOWN

    @property
    def _window(self) -> list[str]:
        first = max(min(self._index - _CARDS_SHOWN // 2, len(self.labels) - _CARDS_SHOWN), 0)
        return list(self.labels)[first : first + _CARDS_SHOWN]
