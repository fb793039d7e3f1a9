"""What one of my agents remembers."""

from functools import partial
from typing import ClassVar

from rich.cells import set_cell_size
from rich.text import Text
from textual import on, work
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core.client.api.memory import MemoryApi
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.memory import CORE, CORE_BYTES, MemoryCipher, MemoryEntry
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line, printable, size_label
from buzz_tui import clock
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import wrapped

_SLUG_COLUMNS = 36


class MemoryScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("r", "reload"), Binding("c", "copy")]

    def __init__(self, workspace: Workspace, agent: Profile) -> None:
        self._reader = Reader()
        hints = [("↑↓", "move"), ("tab", "scroll"), ("c", "copy"), ("r", "reload")]
        super().__init__(hints, bottom=self._reader)
        self._agent = agent
        cipher = MemoryCipher.of_owner(workspace.identity.keys, agent.key)
        self._memories = MemoryApi(workspace.client.http, cipher)
        self._entries: list[MemoryEntry] = []
        self.list.add_class("few")

    def on_mount(self) -> None:
        self.header.show(f"Memory of {self._agent.name}", "only you and it can read this")
        self.action_reload()

    @work(exclusive=True)
    async def action_reload(self) -> None:
        self.set_status("Loading…")
        with self.showing_errors():
            self._entries = await self._memories.all()
            self.show(map(self._row, self._entries), keep_place=True)
            self.set_status(self._summary())
            self._show_entry()

    async def action_copy(self) -> None:
        await self.copy(self._text)

    @property
    def _text(self) -> str:
        entry = self.highlighted_in(self._entries)
        return printable(entry.text or "") if entry else ""

    def _summary(self) -> Content | str:
        if not self._entries:
            return f"It remembers nothing yet. Tell it: @{self._agent.name} remember that …"
        if _is_too_large(self._entries[0]):
            note = "core is over 10 KB, and you pay for it on every turn. Ask it to trim core."
            return Content.styled(note, "$warning")
        return f"{counted(len(self._entries), 'memory', 'memories')}. To change one, ask it."

    def _row(self, entry: MemoryEntry) -> ListRow:
        slug = one_line(entry.slug.removeprefix("mem/"), _SLUG_COLUMNS - 1)
        content = Content.assemble(
            (set_cell_size(slug, _SLUG_COLUMNS), "bold"),
            (f"{size_label(entry.size):>9}", "$warning" if _is_too_large(entry) else "$quiet"),
            (f"  {clock.moment_label(entry.event.created_at)}", "$quiet"),
            ("  in every prompt" if entry.slug == CORE else "", "$quiet"),
        )
        return ListRow(content, self._reader.focus, closes=False)

    @on(OptionList.OptionHighlighted)
    def _show_entry(self) -> None:
        # As plain text: Markdown could hide from the owner some of what the model reads.
        self._reader.show(partial(wrapped, Text(self._text)))
        self._reader.scroll_home(animate=False)


def _is_too_large(entry: MemoryEntry) -> bool:
    return entry.slug == CORE and entry.size > CORE_BYTES
