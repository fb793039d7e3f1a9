"""A list that is typed one item at a time: tags side by side, or rows in an order."""

from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, Static

from buzz_core.text import one_line


class ListEditor(VerticalGroup):
    """The box holds the chosen item, or a new one. Emptying it removes the item."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "choose(-1)"),
        Binding("down", "choose(1)"),
        Binding("shift+up,ctrl+up", "shift(-1)"),
        Binding("shift+down,ctrl+down", "shift(1)"),
    ]

    class Changed(Message):
        pass

    class Confirmed(Message):
        pass

    def __init__(
        self, items: Sequence[str], box: Input, *, as_tags: bool = False, numbered: bool = False
    ) -> None:
        super().__init__()
        self._items = [*items, ""]
        self._index = len(items)
        self._box, self._as_tags, self._numbered = box, as_tags, numbered
        self._shown = Static(classes="" if as_tags else "rows")
        box.select_on_focus = False

    @property
    def value(self) -> list[str]:
        """What is still in the box counts, so that nothing is lost for want of an enter."""
        self._items[self._index] = self._box.value
        typed = (
            x for item in self._items for x in (item.split(",") if self._splits(item) else [item])
        )
        return [item.strip() for item in typed if item.strip()]

    def compose(self) -> ComposeResult:
        yield from (self._shown, self._box)

    def on_mount(self) -> None:
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def on_descendant_blur(self) -> None:
        self.start_from(self.value)

    def start_from(self, items: Sequence[str], chosen: int | None = None) -> None:
        self._items = [*items, ""]
        self._index = len(items) if chosen is None else min(chosen, len(items))
        self._box.value = self._items[self._index]
        self._box.action_end()
        self._redraw()

    def add(self, items: Sequence[str]) -> None:
        self.start_from([*self.value, *(each.strip() for each in items if each.strip())])
        self.post_message(self.Changed())

    def edit(self, item: str) -> None:
        items = self.value if item in self.value else [*self.value, item]
        self.start_from(items, items.index(item))
        self._box.focus()

    def action_choose(self, step: int) -> None:
        was_emptied = not self._box.value.strip() and self._index < len(self._items) - 1
        items = self.value
        # An emptied item is dropped, so the next one moves up into its place.
        index = self._index if was_emptied and step > 0 else self._index + step
        if 0 <= index <= len(items):
            self.start_from(items, index)
        else:
            (self.screen.focus_next if step > 0 else self.screen.focus_previous)()

    def action_shift(self, step: int) -> None:
        items, index = self.value, self._index
        if self._box.value.strip() and index < len(items) and 0 <= index + step < len(items):
            items.insert(index + step, items.pop(index))
            self.start_from(items, index + step)
            self.post_message(self.Changed())

    @on(Input.Changed)
    def _box_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._items[self._index] = self._box.value
        self._redraw()
        self.post_message(self.Changed())

    @on(Input.Submitted)
    def _entered(self, event: Input.Submitted) -> None:
        event.stop()
        if self._index == len(self._items) - 1 and not self._box.value.strip():
            self.post_message(self.Confirmed())
        self.start_from(self.value)

    def _splits(self, item: str) -> bool:
        """Only a tag that is being added: one from a file may hold a comma."""
        return self._as_tags and item is self._items[-1]

    def _redraw(self) -> None:
        cells = [self._cell(number, item) for number, item in enumerate(self._items[:-1])]
        lines: list[Content] = []
        for cell in cells:
            fits = lines and lines[-1].cell_length + 1 + cell.cell_length <= self._shown.size.width
            if self._as_tags and fits:
                lines[-1] += Content(" ") + cell
            else:
                lines.append(cell)
        self._shown.update(Content("\n").join(lines))
        self._shown.display = bool(lines)

    def _cell(self, number: int, item: str) -> Content:
        style = "reverse" if number == self._index else ""
        text = one_line(item, 2000)
        if self._as_tags:
            return Content.styled(f" {text} ", style or "on $panel")
        marker = f"{number + 1}. " if self._numbered else "· "
        return Content.assemble((marker, "$quiet"), (text, style))
