"""Search every channel that I can read."""

import re
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from buzz_core.client.search import Search
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol.messages import Message
from buzz_core.text import counted, one_line
from buzz_tui import clock
from buzz_tui.screens.form import text_input
from buzz_tui.screens.overlay import Overlay
from buzz_tui.widgets.header import Header
from buzz_tui.widgets.key_bar import KeyBar
from buzz_tui.widgets.sidebar import heading

_HINT = "Type words, and press enter. Narrow with from:NAME in:CHANNEL before:DATE after:DATE."
_LEAD_CHARACTERS = 24


class SearchScreen(Overlay[Message]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, workspace: Workspace, query: str = "") -> None:
        super().__init__()
        self._workspace = workspace
        self._search: Search | None = None
        self._searched = ""
        self._hits: list[Message] = []
        self._header = Header()
        self._query = text_input("Search messages", query)
        self._status = Static(_HINT, classes="status")
        self._list = OptionList(compact=True)
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (self._header, self._query, self._status, self._list)
        yield KeyBar(("↑↓", "choose"), ("enter", "search, or go to the message"), ("esc", "back"))

    def on_mount(self) -> None:
        self._header.show("Search")
        self._enter()

    def action_move(self, step: int) -> None:
        index = min(max((self._list.highlighted or 0) + step, 0), len(self._hits) - 1)
        if self._hits:
            self._list.highlighted = index
            if self._search and self._search.has_more and index == len(self._hits) - 1:
                self._fetch(None)

    @on(Input.Submitted)
    def _enter(self) -> None:
        query = self._query.value.strip()
        if query == self._searched and self._hits:
            self._go()
        elif query:
            self._fetch(query)

    @on(OptionList.OptionSelected)
    def _go(self) -> None:
        self.leave(self._hits[self._list.highlighted or 0])

    @work(exclusive=True)
    async def _fetch(self, query: str | None) -> None:
        """Start a new search, or with no query get the next page of this one."""
        try:
            if query is not None:
                self._search, self._searched, self._hits = None, query, []
                self._list.clear_options()
                self._status.update("Searching…")
                self._search = Search(query, self._workspace, self._workspace.lookup.bridge)
            if search := self._search:
                self._show(search, await search.next_page())
        except BuzzError as error:
            self._status.update(Content.styled(str(error), "$error"))

    def _show(self, search: Search, page: list[Message]) -> None:
        page = [hit for hit in page if hit.channel in self._workspace.conversations]
        self._hits += page
        self._list.add_options(self._row(hit, search.words) for hit in page)
        self._list.highlighted = self._list.highlighted or 0
        found = counted(len(self._hits), "message") + ("; more below" if search.has_more else "")
        self._status.update(found if self._hits else "Nothing found. Try asking for less.")

    def _row(self, hit: Message, words: list[str]) -> Content:
        where = heading(self._workspace, self._workspace.conversations[hit.channel])
        when = f"{clock.day_label(hit.created_at)} {clock.time_label(hit.created_at)}"
        text = one_line(hit.text, len(hit.text) + 1)
        pattern = re.compile("|".join(map(re.escape, words)) or "(?!)", re.IGNORECASE)
        first = pattern.search(text)
        start = max(first.start() - _LEAD_CHARACTERS, 0) if first else 0
        excerpt = Content(("…" if start else "") + text[start : start + 400])
        return Content.assemble(
            (self._workspace.people[hit.author].name, "bold"),
            (f"  {where}  {when}\n", "$quiet"),
            excerpt.highlight_regex(pattern, style="bold $accent"),
        )
