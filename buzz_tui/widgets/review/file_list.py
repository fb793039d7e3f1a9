"""The changed files, beside the diff where there is room."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual import events

from buzz_core.client.api.review import ChangedFile
from buzz_tui.theme import palette
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text.changes import counts, shorten_path
from buzz_tui.widgets.text.task_words import spread


def change_size(file: ChangedFile) -> Text:
    if file.is_binary:
        return Text.assemble(("binary", palette().quiet))
    if not (file.added or file.removed):
        return Text.assemble(("renamed" if file.renamed_from else "no lines", palette().quiet))
    return counts(file.added, file.removed)


class FileRow(NamedTuple):
    path: str
    size: Text
    is_ticked: bool
    is_sensitive: bool
    comment_count: int

    @property
    def sign(self) -> Text:
        if self.is_ticked:
            return Text("✓", palette().good)
        return Text("!" if self.is_sensitive else " ", palette().warning)

    @property
    def facts(self) -> Text:
        comments = Text(f"◆{self.comment_count}" if self.comment_count else "", palette().link)
        return Text(" ").join(filter(None, (comments, self.size)))


class FileList(LineWidget):
    def __init__(self, row_at: Callable[[int], FileRow], choose: Callable[[int], None]) -> None:
        super().__init__()
        self._row_at, self._choose = row_at, choose
        self._count = self._current = self._top = 0

    def show(self, count: int, current: int) -> None:
        self._count, self._current, height = count, current, self.size.height
        self._top = max(min(current - height // 2, count - height), 0)
        shown: Sequence[int] = range(count)[self._top : self._top + height]
        self.paint(
            [self.fill(self.strip_of(self._line(n)), Style(bold=n == current)) for n in shown]
        )

    def on_resize(self) -> None:
        self.show(self._count, self._current)

    def on_click(self, click: events.Click) -> None:
        if (offset := click.get_content_offset(self)) and self._top + offset.y < self._count:
            self._choose(self._top + offset.y)

    def _line(self, index: int) -> Text:
        row, colors, width = self._row_at(index), palette(), self.size.width - 4
        right = row.facts
        path = shorten_path(row.path, width - right.cell_len - 2)
        if path.startswith("…") and "/" in path:  # Part of a folder's name says nothing.
            path = f"…/{path.partition('/')[2]}"
        name = Text(path, colors.quiet if row.is_ticked else "")
        mark = ("▌" if index == self._current else " ", colors.accent)
        return Text.assemble(mark, row.sign, " ", spread(name, right, width))
