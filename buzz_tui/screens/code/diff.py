"""The diff of a patch or a pull request, one file at a time."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.repositories import TicketState
from buzz_core.client.api.review import ChangedFile, ChangeSet
from buzz_core.errors import BuzzError
from buzz_core.text import size_label
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.code.hunks import DiffLines, ParsedDiff
from buzz_tui.screens.code.labels import change_size, file_line, shorten_path
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.theme import palette
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import wrapped

_SIZES = (50_000, 250_000, 1_000_000)
"""How much of one file's diff is shown at first, and after each request for more."""


class FileList(LineWidget):
    def __init__(self, files: Sequence[ChangedFile], choose: Callable[[int], None]) -> None:
        super().__init__()
        self._files, self._choose = files, choose
        self._current = self._top = 0

    def select(self, current: int) -> None:
        self._current, height = current, self.size.height
        self._top = max(min(current - height // 2, len(self._files) - height), 0)
        strips = []
        for index, file in enumerate(self._files[self._top : self._top + height], self._top):
            sign = ("▌" if index == current else " ", palette().accent)
            line = Text.assemble(sign, file_line(file, self.size.width - 2))
            strips.append(self.fill(self.strip_of(line), Style(bold=index == current)))
        self.paint(strips)

    def on_resize(self) -> None:
        self.select(self._current)

    def on_click(self, click: events.Click) -> None:
        if (offset := click.get_content_offset(self)) and self._top + offset.y < len(self._files):
            self._choose(self._top + offset.y)


class DiffScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave"),
        Binding("n,l,right,tab", "step(1)", priority=True),
        Binding("p,h,left,shift+tab", "step(-1)", priority=True),
        Binding("f", "files"),
        Binding("m", "more"),
        Binding("r", "comment"),
        Binding("c", "copy"),
    ]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-roomy")]  # noqa: RUF012

    def __init__(
        self, ticket_state: TicketState, changes: ChangeSet, comment: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._ticket_state, self._files, self._comment = ticket_state, changes.files, comment
        self._remark = changes.remark
        self._index = self._depth = 0
        self._has_more = False
        self._header, self._reader, self._keys = TitleBar(), Reader(), KeyBar()
        self._list = FileList(self._files, self._go)

    def compose(self) -> ComposeResult:
        yield self._header
        if self._remark:
            yield Static(Content(self._remark), classes="remark")
        yield from (Horizontal(self._list, self._reader), self._keys)

    def on_mount(self) -> None:
        self._go(0)

    def on_resize(self) -> None:
        self._update_bars()

    def action_step(self, step: int) -> None:
        if 0 <= self._index + step < len(self._files):
            self._go(self._index + step)

    def action_files(self) -> None:
        items = [
            PickerItem(shorten_path(file.path, 56), partial(self._go, n), change_size(file).plain)
            for n, file in enumerate(self._files)
        ]
        self.app.push_screen(Picker("Changed files", items))

    def action_more(self) -> None:
        if self._has_more:
            self._depth += 1
            self._has_more = False
            self._read()

    def action_comment(self) -> None:
        self._comment(f"`{shorten_path(self._files[self._index].path, 200)}`: ")

    async def action_copy(self) -> None:
        patch = self._ticket_state.ticket.event.content
        await self.copy(shell_commands.check_out(self._ticket_state) or patch)

    def _go(self, index: int) -> None:
        self._index, self._depth, self._has_more = index, 0, False
        self._reader.show(lambda _: [Text("Fetching…", palette().quiet)])
        self._reader.scroll_home(animate=False, immediate=True)
        self._list.select(index)
        self._update_bars()
        self._read()

    @work(exclusive=True)
    async def _read(self) -> None:
        file = self._files[self._index]
        size = _SIZES[self._depth]
        try:
            text, is_cut = await file.diff(size)
        except BuzzError as error:
            words = Text(f"{error} m tries again.", palette().bad)
            self._depth -= 1
            self._has_more = True
            self._reader.show(partial(wrapped, words))
            return
        hunks = await asyncio.to_thread(ParsedDiff, file.path, text)
        is_cut = is_cut and not file.is_binary
        self._has_more = is_cut and size < _SIZES[-1]
        end = Text(self._ending(file, size if is_cut else None), palette().warning)
        gap = [Text()] if hunks.rows else []
        self._reader.show(lambda width: DiffLines(hunks, gap + wrapped(end, width), width))
        self._update_bars()

    def _ending(self, file: ChangedFile, cut_at: int | None) -> str:
        has_commit = self._ticket_state.tip is not None
        way = "the command that checks it out" if has_commit else "the patch, for git am"
        if file.is_binary:
            return f"A binary file, so there are no lines to show. To see it, c copies {way}."
        if cut_at is None:
            return ""
        rest = "m shows more." if self._has_more else f"For the rest, c copies {way}."
        return f"This is the first {size_label(cut_at)} of a large diff. {rest}"

    def _update_bars(self) -> None:
        file = self._files[self._index]
        place = f"{self._index + 1} of {len(self._files):,}"
        detail = change_size(file).plain
        if self._has_more:
            detail += " · shown in part"
        room = self.size.width - len(detail) - len(place) - 8
        self._header.show(shorten_path(file.path, room), detail, place)
        hints = [("m", "more")] if self._has_more else []
        if len(self._files) > 1:
            hints += [("n", "next file"), ("p", "previous"), ("f", "files")]
        self._keys.show(*hints, ("↑↓", "scroll"), ("r", "comment"), ("esc", "back"))
