"""A fuzzy list to pick from: channels, or commands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.fuzzy import FuzzySearch
from textual.widgets import Input, OptionList

from buzz_tui.screens.form import text_input
from buzz_tui.screens.overlay import Overlay

_MAX_SHOWN = 200


@dataclass(frozen=True)
class Item:
    label: str
    pick: Callable[[], object]
    note: str = ""


class Picker(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
    ]

    def __init__(self, title: str, items: Sequence[Item]) -> None:
        super().__init__()
        self._title = title
        self._items = self._shown = items
        self._fuzzy = FuzzySearch()
        self._query = text_input("Type to filter")
        self._list = OptionList(compact=True)
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = Content(self._title)
            dialog.border_subtitle = "↑↓ choose  enter go  esc close"
            yield from (self._query, self._list)

    def on_mount(self) -> None:
        self._filter()

    def action_move(self, step: int) -> None:
        if self._shown:
            self._list.highlighted = ((self._list.highlighted or 0) + step) % len(self._shown)

    @on(Input.Changed)
    def _filter(self) -> None:
        query = self._query.value.strip()
        scores = {
            item: self._fuzzy.match(query, item.label)[0] if query else 1 for item in self._items
        }
        self._shown = sorted(filter(scores.get, self._items), key=lambda item: -scores[item])
        self._shown = self._shown[:_MAX_SHOWN]
        widest = max((len(item.label) for item in self._shown), default=0)
        rows = [
            Content.assemble(item.label.ljust(widest + 2), (item.note, "$quiet not bold"))
            for item in self._shown
        ]
        self._list.set_options(rows or [Content.styled("Nothing matches.", "$quiet")])
        self._list.highlighted = 0 if rows else None

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    def _pick(self) -> None:
        if self._shown and self._list.highlighted is not None and self.leave():
            self._shown[self._list.highlighted].pick()
