"""A timeline's layout: each entry's rendered lines, cached, and which lines are in view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec
from rich.segment import Segment
from rich.text import Text
from textual.cache import LRUCache
from textual.strip import Strip

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Entry, EntryList, Post
from buzz_core.client.state.progress import AgentProgress, progress_of
from buzz_core.client.workspace import Workspace
from buzz_tui import clock
from buzz_tui.theme import palette
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text.markdown import Markdown, rule
from buzz_tui.widgets.timeline import rows
from buzz_tui.widgets.timeline.pictures import PictureRenderer

MARGIN = 1
"""For the selection's mark on the left, and the scroll position's on the right."""


@dataclass
class RenderedEntry:
    lines: list[Text]
    lead: int
    """How many of the lines stand above the entry itself."""
    strips: dict[tuple[int, bool], Strip] = field(default_factory=dict)


class TimelineContent(msgspec.Struct, frozen=True):
    conversation: Conversation
    entries: EntryList
    intro: str = ""
    """Markdown that stands above the first entry."""


class RenderCache:
    def __init__(
        self, widget: LineWidget, workspace: Workspace, pictures: PictureRenderer, in_thread: bool
    ):
        self.first_new: str | None = None
        self._widget = widget
        self._workspace = workspace
        self._pictures = pictures
        self._in_thread = in_thread
        self._drawn: LRUCache[str, tuple[object, RenderedEntry]] = LRUCache(400)

    def clear(self) -> None:
        self._drawn.clear()

    def get(self, content: TimelineContent, index: int) -> RenderedEntry:
        entry = content.entries[index]
        previous = content.entries[index - 1] if index else None
        divider = self._divider(content, index, entry)
        intro = "" if index else content.intro
        continued = not divider and rows.is_continuation(previous, entry)
        progress: Sequence[AgentProgress] = ()
        if isinstance(entry, Post):
            progress = progress_of(self._workspace.state, content.conversation, entry)
        state = (entry, divider, intro, continued, index == 0, progress)
        known = self._drawn.get(entry.id)
        if known and known[0] == state:
            return known[1]
        lead = self.prose(intro)
        if not continued and (lead or index):
            lead.append(Text())
        if divider:
            lead.append(rule(divider, self._width, is_accented=entry.id == self.first_new))
        renderer = rows.EntryRenderer(
            self._workspace, content.conversation, self._pictures, self._width, self._in_thread
        )
        body = renderer.render(entry, progress, continued=continued) or [Text()]
        rendered = RenderedEntry([*lead, *body], len(lead))
        self._drawn.discard(entry.id)
        self._drawn[entry.id] = (state, rendered)
        return rendered

    def prose(self, markdown: str) -> list[Text]:
        return Markdown(markdown).lines(self._width) if markdown else []

    def strip(self, rendered: RenderedEntry, row: int, *, is_selected: bool = False) -> Strip:
        marked = is_selected and row >= rendered.lead
        if (row, marked) not in rendered.strips:
            gutter = Segment("▌", palette().accent) if marked else Segment(" ")
            strip = Strip([gutter, *self._widget.strip_of(rendered.lines[row])])
            style = palette().raised if marked else None
            rendered.strips[row, marked] = self._widget.fill(strip, style)
        return rendered.strips[row, marked]

    @property
    def _width(self) -> int:
        return self._widget.size.width - 2 * MARGIN

    def _divider(self, content: TimelineContent, index: int, entry: Entry) -> str:
        if self._in_thread and index < 2:
            replies = len(content.entries) - 1
            return rows.reply_count_label(content.conversation, replies) if index else ""
        day = clock.day_label(entry.created_at)
        is_same_day = index and clock.day_label(content.entries[index - 1].created_at) == day
        labels = [] if is_same_day else [day]
        return " · ".join([*labels, "new"] if entry.id == self.first_new else labels)


class ScrollAnchor(msgspec.Struct, frozen=True):
    """The top of the view, as a distance from the end of one entry.

    So older history, and changes to that entry or above it, never move the text.
    """

    entry: Entry
    lines_left: int


class Viewport(msgspec.Struct, frozen=True):
    """Finds the lines in view, measuring only the entries near them."""

    entries: EntryList
    height_of: Callable[[int], int]
    height: int

    def at_bottom(self) -> list[tuple[int, int]]:
        """Return the entry and the row within it of each line in view."""
        return self._from(len(self.entries), -self.height)

    def at(self, anchor: ScrollAnchor | None) -> list[tuple[int, int]]:
        if anchor is None:
            return self.at_bottom()
        index = self.entries.index_of(anchor.entry)
        is_there = index < len(self.entries) and self.entries[index].id == anchor.entry.id
        row = self.height_of(index) - anchor.lines_left if is_there else 0
        return self.starting(index, row)

    def starting(self, index: int, row: int) -> list[tuple[int, int]]:
        """`row` may lie outside that entry, on either side."""
        lines = self._from(index, row)
        return lines if len(lines) == self.height else self.at_bottom()

    def anchor_of(self, lines: list[tuple[int, int]]) -> ScrollAnchor | None:
        """Return `None` for a view that is at the bottom."""
        last = len(self.entries) - 1
        if not lines or lines[-1] == (last, self.height_of(last) - 1):
            return None
        index, row = lines[0]
        return ScrollAnchor(self.entries[index], self.height_of(index) - row)

    def _from(self, index: int, row: int) -> list[tuple[int, int]]:
        while row < 0 and index > 0:
            index -= 1
            row += self.height_of(index)
        row = max(row, 0)
        lines: list[tuple[int, int]] = []
        while index < len(self.entries) and len(lines) < self.height:
            height = self.height_of(index)
            lines += [(index, n) for n in range(row, min(height, row + self.height - len(lines)))]
            index += 1
            row = max(row - height, 0)
        return lines
