"""Dialogs for choosing one item, or one file, narrowed by typing."""

import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from buzz_core.text import one_line
from buzz_tui import fuzzy, paths
from buzz_tui.screens.common.form import text_input
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common.row_list import RowList

_MAX_SHOWN = 100
_MAX_LABEL_CELLS = 40
_MAX_ENTRIES = 5000
_NO_MATCH = "Nothing matches."


@dataclass(frozen=True)
class PickerItem:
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
        items: Sequence[PickerItem],
        *,
        filters: bool = True,
        intro: Content | None = None,
        empty: str = _NO_MATCH,
        label_cells: int = _MAX_LABEL_CELLS,
    ) -> None:
        """Notes line up after labels that are no wider than `label_cells`."""
        super().__init__()
        self._label_cells = label_cells
        self._title = title
        self._intro = intro
        self._empty = empty
        self._filters = filters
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

    def offer(self, items: Sequence[PickerItem], first: PickerItem | None) -> None:
        """Fill a list that was opened while its items were on their way."""
        if self.is_running:
            self._items, self._empty, self._filtered_by = items, _NO_MATCH, None
            self._filter()
            if first in self._shown and not self.query_box.value:
                self._list.highlighted = self._shown.index(first)

    def matching(self, query: str) -> Sequence[PickerItem]:
        named = (item for item in self._items if item.keyword.startswith(query.strip("/ ") or "/"))
        return [*dict.fromkeys([*named, *fuzzy.best_first(query, self._items, lambda x: x.label)])]

    def choose(self, item: PickerItem) -> None:
        self.leave_for(item.pick)

    def action_move(self, step: int) -> None:
        self._filter()
        self._list.action_step(step)

    @property
    def current(self) -> PickerItem | None:
        self._filter()  # Keys can come faster than the messages that announce an edit.
        return self._shown[self._list.highlighted or 0] if self._shown else None

    @on(Input.Changed)
    def _filter(self) -> None:
        if self.query_box.value == self._filtered_by:
            return
        self._filtered_by = self.query_box.value
        self._shown = self.matching(self.query_box.value)[:_MAX_SHOWN]
        noted = (cell_len(item.label) for item in self._shown if item.note)
        widest = min(max(noted, default=0), self._label_cells)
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


class KeyMenu(Picker):
    """Each item's note is the key that chooses it."""

    def __init__(self, title: str, items: Sequence[PickerItem]) -> None:
        super().__init__(title, items, filters=False)

    def on_key(self, event: events.Key) -> None:
        if item := next((x for x in self._items if x.note == event.key), None):
            event.stop()
            event.prevent_default()
            self.choose(item)


class FilePicker(Picker):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "complete")]

    def __init__(self, title: str, take: Callable[[Path], object]) -> None:
        super().__init__(title, (), empty="There is no such file.")
        self._take = take
        self.query_box.placeholder = f"A file in {paths.display(Path.cwd())}, or any path"

    def matching(self, query: str) -> Sequence[PickerItem]:
        folder, slash, start = query.rpartition("/")
        whole = paths.parse(query)
        if os.path.isfile(whole) and whole.name != start:  # noqa: PTH113 - a dropped file
            return [PickerItem(one_line(whole.name), partial(self._take, whole))]
        entries: list[tuple[bool, str]] = []
        with suppress(OSError), os.scandir(paths.parse(folder + slash)) as found:
            entries = [(x.is_dir(), x.name) for x in itertools.islice(found, _MAX_ENTRIES)]
        items = []
        for is_folder, name in sorted(entries, key=lambda x: (x[0], x[1].casefold())):
            if start.startswith(".") or not name.startswith("."):
                suffix = "/" if is_folder else ""
                pick = partial(self._take, paths.parse(folder + slash) / name)
                completion = folder + slash + name + suffix
                items.append(PickerItem(one_line(name, 255) + suffix, pick, keyword=completion))
        return fuzzy.best_first(start, items, lambda item: item.label)

    def choose(self, item: PickerItem) -> None:
        if item.label.endswith("/"):
            self.action_complete()
        else:
            super().choose(item)

    def action_complete(self) -> None:
        if (item := self.current) and item.keyword.isprintable():
            self.query_box.value = item.keyword or self.query_box.value
            self.query_box.action_end()
