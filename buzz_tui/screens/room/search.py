"""Search every channel that I can read."""

import asyncio
import re
import unicodedata
from collections.abc import Callable
from functools import partial

from textual import on, work
from textual.content import Content
from textual.widgets import Input

from buzz_core.client.api.search import MessageSearch
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.messages import Message
from buzz_core.text import counted, one_line
from buzz_tui.screens.common.form import text_input
from buzz_tui.screens.common.listing import Listing, ListRow, byline
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.text.markdown import text_without_files

_HINT = "Type words and press enter. Narrow with from:NAME in:CHANNEL before: after:"
_NOTHING = "Nothing found. Try fewer words."
_LEAD_CHARACTERS = 24
_VISIBLE_CHARACTERS = 60
# Each alternative's group is what stays. In code, a backslash or a star is meant.
_MARKS = re.compile(
    r"\\([!-/:-@\[-`{-~])|```\w*([^`]*)```|`([^`\n]*)`|\*\*|```\w*|^#+ |^> ", re.MULTILINE
)


class SearchScreen(Listing):
    def __init__(
        self,
        workspace: Workspace,
        go_to: Callable[[Message], None],
        open_canvas: Callable[[Conversation, list[str]], None],
        query: str,
    ) -> None:
        self._query = text_input("Search messages and canvases", query)
        super().__init__([("↑↓", "move"), ("enter", "search, or go to the result")], self._query)
        self._workspace, self._go_to, self._open_canvas = workspace, go_to, open_canvas
        self._search: MessageSearch | None = None
        self._searched = ""
        self._is_fetching = False
        self._canvases_found = 0

    def on_mount(self) -> None:
        self.header.show("Search")
        self.set_status(_HINT)
        self._enter()

    def load_more(self) -> None:
        if self._search and self._search.has_more and not self._is_fetching:
            self._fetch(None)

    @on(Input.Submitted)
    def _enter(self) -> None:
        query = self._query.value.strip()
        if query == self._searched and self.rows:
            self.pick()
        elif query:
            self._fetch(query)

    @work(exclusive=True)
    async def _fetch(self, query: str | None) -> None:
        """Start a new search, or with no query get the next page of this one."""
        self._is_fetching = True
        with self.showing_errors():
            if query is not None:
                await self._begin(query)
            elif self._search:
                self._add(self._search, await self._search.next_page())
        self._is_fetching = False

    async def _begin(self, query: str) -> None:
        workspace, self._search, self._searched = self._workspace, None, query
        self.show([])
        self.set_status("Searching…")
        search = MessageSearch(query, workspace.state, workspace.client.http)
        canvases, hits = await asyncio.gather(search.canvases(), search.next_page())
        self.show(
            self._canvas_row(workspace.state.conversations[channel], canvas, search.words)
            for channel, canvas in canvases.items()
            if channel in workspace.state.conversations
        )
        self._search = search
        self._canvases_found = len(self.rows)
        self._add(search, hits)

    def _add(self, search: MessageSearch, hits: list[Message]) -> None:
        known = self._workspace.state.conversations
        self.extend(self._row(hit, search.words) for hit in hits if hit.channel in known)
        canvases, messages = self._canvases_found, len(self.rows) - self._canvases_found
        counts = [counted(canvases, "canvas", "canvases")] if canvases else []
        counts += [counted(messages, "message")] if messages else []
        more = "; more below" if search.has_more else ""
        self.set_status(" and ".join(counts) + more if counts else _NOTHING)

    def _canvas_row(self, conversation: Conversation, hit: Canvas, words: list[str]) -> ListRow:
        heading = byline(self._workspace.state, conversation.id, hit, "canvas")
        content = heading + "\n" + excerpt(strip_markdown(hit.text), words)
        return ListRow(content, partial(self._open_canvas, conversation, words))

    def _row(self, hit: Message, words: list[str]) -> ListRow:
        text = strip_markdown(code_links.shortened(text_without_files(hit)))
        text += "".join(f" {file.name}" for file in hit.files)
        content = byline(self._workspace.state, hit.channel, hit) + "\n" + excerpt(text, words)
        return ListRow(content, partial(self._go_to, hit))


def strip_markdown(markdown: str) -> str:
    """Strip Markdown syntax. This is far quicker than rendering every hit."""
    return _MARKS.sub(r"\1\2\3", markdown)


def excerpt(text: str, words: list[str]) -> Content:
    """Return the part around the first hit, with the hits marked in any case or accent."""
    text = one_line(text, len(text) + 1)
    terms = re.findall(r"\w+", _plain(" ".join(words)))
    pattern = re.compile("|".join(terms) or "(?!)")
    plain = _plain(text)
    first = pattern.search(plain)
    start = 0
    if first and first.end() > _VISIBLE_CHARACTERS:
        start = max(first.start() - _LEAD_CHARACTERS, 0)
        start = text.find(" ", start, first.start()) + 1 or start
    part = Content(text[start : start + 300])
    for hit in pattern.finditer(plain[start : start + 300]):
        part = part.stylize("bold underline $accent", hit.start(), hit.end())
    return Content("…") + part if start else part


def _plain(text: str) -> str:
    """Drop case and accents, one character for one, so that positions still agree."""
    bare = {ord(c): unicodedata.normalize("NFD", c.lower())[0] for c in set(text) if c < "\u2000"}
    return text.translate(bare)
