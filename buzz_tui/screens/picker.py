"""A list to pick one thing from, narrowed by typing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from buzz_tui import fuzzy
from buzz_tui.screens.form import text_input
from buzz_tui.screens.overlay import Overlay
from buzz_tui.widgets.row_list import RowList

_MAX_SHOWN = 100
_WIDEST_LABEL = 40


@dataclass(frozen=True)
class Item:
    label: str
    pick: Callable[[], object]
    note: str = ""
    keyword: str = ""
    """Another name by which typing finds it."""


class Picker(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave"),
        Binding("up,ctrl+p", "move(-1)"),
        Binding("down,ctrl+n", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
    ]

    def __init__(
        self,
        title: str,
        items: Sequence[Item],
        *,
        filters: bool = True,
        intro: Content | None = None,
        empty: str = "Nothing matches.",
    ) -> None:
        super().__init__()
        self._title, self._intro, self._empty, self._filters = title, intro, empty, filters
        self._items = self._shown = items
        self._filtered_by: str | None = None
        self.query_box = text_input("Type to filter")
        self._list = RowList(can_focus=not filters)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = Content(self._title)
            dialog.border_subtitle = "↑↓ move  enter choose  esc close"
            if self._intro:
                yield Static(self._intro, classes="intro")
            yield from (self.query_box, self._list) if self._filters else (self._list,)

    def on_mount(self) -> None:
        self._filter()

    def matching(self, query: str) -> Sequence[Item]:
        named = (item for item in self._items if item.keyword.startswith(query.strip("/ ") or "/"))
        return [*dict.fromkeys([*named, *fuzzy.best_first(query, self._items, lambda x: x.label)])]

    def choose(self, item: Item) -> None:
        self.leave_for(item.pick)

    def action_move(self, step: int) -> None:
        self._filter()
        self._list.action_step(step)

    @property
    def current(self) -> Item | None:
        self._filter()  # Keys can come faster than the messages that announce an edit.
        return self._shown[self._list.highlighted or 0] if self._shown else None

    @on(Input.Changed)
    def _filter(self) -> None:
        if self.query_box.value == self._filtered_by:
            return
        self._filtered_by = self.query_box.value
        self._shown = self.matching(self.query_box.value)[:_MAX_SHOWN]
        noted = (cell_len(item.label) for item in self._shown if item.note)
        widest = min(max(noted, default=0), _WIDEST_LABEL)
        rows = [
            Content.assemble(
                item.label,
                " " * (max(widest - cell_len(item.label), 0) + 2),
                (item.note, "$quiet not bold"),
            )
            for item in self._shown
        ]
        self._list.set_options(rows or [Content.styled(self._empty, "$quiet")])
        self._list.highlighted = 0 if rows else None

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    def _pick(self) -> None:
        if item := self.current:
            self.choose(item)
