"""Choose a file by typing its path."""

import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding, BindingType

from buzz_core.text import one_line
from buzz_tui import fuzzy, paths
from buzz_tui.screens.picker import Item, Picker

_MAX_ENTRIES = 5000


class FilePicker(Picker):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "complete")]

    def __init__(self, title: str, take: Callable[[Path], object]) -> None:
        super().__init__(title, (), empty="There is no such file.")
        self._take = take
        self.query_box.placeholder = f"A file in {paths.shown(Path.cwd())}, or any path"

    def matching(self, query: str) -> Sequence[Item]:
        folder, slash, start = query.rpartition("/")
        whole = paths.typed(query)
        if os.path.isfile(whole) and whole.name != start:  # noqa: PTH113 - a dropped file
            return [Item(one_line(whole.name), partial(self._take, whole))]
        entries: list[tuple[bool, str]] = []
        with suppress(OSError), os.scandir(paths.typed(folder + slash)) as found:
            entries = [(x.is_dir(), x.name) for x in itertools.islice(found, _MAX_ENTRIES)]
        items = [
            Item(
                one_line(name, 255) + "/" * is_folder,
                partial(self._take, paths.typed(folder + slash) / name),
                keyword=folder + slash + name + "/" * is_folder,
            )
            for is_folder, name in sorted(entries, key=lambda x: (x[0], x[1].casefold()))
            if start.startswith(".") or not name.startswith(".")
        ]
        return fuzzy.best_first(start, items, lambda item: item.label)

    def choose(self, item: Item) -> None:
        if item.label.endswith("/"):
            self.action_complete()
        else:
            super().choose(item)

    def action_complete(self) -> None:
        if (item := self.current) and item.keyword.isprintable():
            self.query_box.value = item.keyword or self.query_box.value
            self.query_box.action_end()
