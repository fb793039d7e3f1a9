"""Text that the user must agree to, which tracks how much of it has been on screen."""

import time
from bisect import bisect_left
from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Region, Size
from textual.message import Message

from buzz_core.text import counted
from buzz_tui.theme import palette
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.exact_text import TextSection, rows_of
from buzz_tui.widgets.text.markdown import wrapped

REACTION_SECONDS = 0.5
"""A key pressed sooner than this after the text was shown was meant for something else."""


class ConsentText(Reader):
    class Progressed(Message):
        """`rows_unseen` or `can_agree` has changed."""

    def __init__(self, parts: Sequence[TextSection] = ()) -> None:
        super().__init__()
        self._intro = ""
        self._parts = parts
        self._ends: list[int] = []
        """For each row, where it ends in the whole text. That holds at any width, except
        in Markdown and notes."""
        self._seen = 0
        self._counted_at = 0
        self._seen_whole_at: float | None = None
        self._laid_out: tuple[int, list[tuple[Text, int]]] | None = None
        self._source = self._rows

    @property
    def rows_unseen(self) -> int:
        return len(self._ends) - self._first_unseen

    @property
    def is_seen(self) -> bool:
        return self._seen_whole_at is not None

    @property
    def can_agree(self) -> bool:
        """Whether a single key may stand for yes."""
        since = self._seen_whole_at
        return since is not None and time.monotonic() - since >= REACTION_SECONDS

    @property
    def more(self) -> str:
        return f"{counted(self.rows_unseen, 'more row')} to read"

    def present(self, parts: Sequence[TextSection]) -> None:
        self._parts = parts
        self._laid_out = None
        self._ends = []
        self._seen = 0
        self._seen_whole_at = None
        self.scroll_to(y=0, animate=False, immediate=True)
        self.show(self._rows)
        self.refresh(layout=True)

    def set_intro(self, intro: str) -> None:
        """Show a line from the client above the text."""
        if intro != self._intro:
            self._intro = intro
            self.show(self._rows)
            self.refresh(layout=True)

    def on_mount(self) -> None:
        self.watch(self, "scroll_y", self.check_seen)
        self.screen.screen_layout_refresh_signal.subscribe(self, lambda _: self.check_seen())

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Work it out now, since a dialog may not lay itself out again once there are rows."""
        width -= self.scrollbar_size_vertical
        if width == self._width:
            return len(self._lines)
        return len(self._intro_rows(width)) + len(self._folded(width))

    def check_seen(self) -> None:
        """Count what is in view as seen, once it has been drawn."""
        if not self.is_seen:
            self.call_after_refresh(self._count_seen)

    def action_page_down(self) -> None:
        """Never past what has not been seen, and back to it after a jump."""
        following = self.scroll_offset.y + self.scrollable_content_region.height
        top = following if self.is_seen else min(following, self._first_unseen)
        self.scroll_to(y=top, animate=False, immediate=True)
        self.check_seen()

    @property
    def _first_unseen(self) -> int:
        return bisect_left(self._ends, self._seen + 1) if self._seen else 0

    def _count_seen(self) -> None:
        if self.is_seen or not (self._ends and self.is_attached and self.screen.is_active):
            return
        if self.scroll_y != self.scroll_target_y:  # What flies past in a jump cannot be read.
            return
        area = self.scrollable_content_region
        shown = area.intersection(self.screen.find_widget(self).clip) if area else Region()
        top = self.scroll_offset.y + shown.y - area.y
        if shown and shown.width == area.width == self._width and top <= self._first_unseen:
            self._seen = max(self._seen, self._ends[min(top + shown.height, len(self._ends)) - 1])
        if self._seen == self._ends[-1]:
            self._seen_whole_at = time.monotonic()
            self.set_timer(REACTION_SECONDS + 0.01, lambda: self.post_message(self.Progressed()))
        self.post_message(self.Progressed())

    def _intro_rows(self, width: int) -> list[Text]:
        return wrapped(Text(self._intro, palette().quiet), width) if self._intro else []

    def _rows(self, width: int) -> list[Text]:
        rows = self._intro_rows(width)
        self._ends = [0] * len(rows)
        end = 0
        if width != self._counted_at and any(x.is_markdown or x.is_note for x in self._parts):
            self._seen = self._seen if self.is_seen else 0
        self._counted_at = width
        for row, size in self._folded(width):
            rows.append(row)
            end += size
            self._ends.append(end)
        self.check_seen()
        return rows

    def _folded(self, width: int) -> list[tuple[Text, int]]:
        if self._laid_out is None or self._laid_out[0] != width:
            self._laid_out = (width, list(rows_of(self._parts, width)))
        return self._laid_out[1]
