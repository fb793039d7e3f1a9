"""Scrolling, selection and the line cache of a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from buzz_core.client.conversation import Conversation, Entry, Post
from buzz_core.client.workspace import Workspace
from buzz_core.text import counted
from buzz_tui import actions, clock
from buzz_tui.theme import palette
from buzz_tui.widgets.markdown import Markdown
from buzz_tui.widgets.timeline import rows

_GUTTER = 1
_LINES_OF_CONTEXT = 3


@dataclass
class _Drawn:
    entry: Entry
    continued: bool
    strips: list[Strip]
    top: int = 0

    @property
    def bottom(self) -> int:
        return self.top + len(self.strips)


class Timeline(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "select(-1)"),
        Binding("down,j", "select(1)"),
        *(Binding(action.key, f"choose({action.name!r})") for action in actions.ON_MESSAGE),
    ]

    @dataclass
    class Chosen(Message):
        timeline: "Timeline"
        post: Post
        action: str = "reply"

    class ReachedBottom(Message):
        pass

    class ReachedTop(Message):
        pass

    class LeftBottom(Message):
        """The selection moved down past the last message."""

    def __init__(self, workspace: Workspace, *, in_thread: bool) -> None:
        super().__init__()
        self._workspace = workspace
        self._in_thread = in_thread
        self._conversation: Conversation | None = None
        self._entries: Sequence[Entry] = ()
        self._intro = ""
        self._drawn: dict[str, _Drawn] = {}
        self._drawn_width = 0
        self._strips: list[Strip] = []
        self._selected_id: str | None = None
        self._following = True
        self._placing = False
        self._first_new: str | None = None
        self._sought: str | None = None
        """The entry to scroll to, once it has been drawn."""

    @property
    def is_following(self) -> bool:
        return self._following and not self._sought

    @property
    def selected(self) -> Post | None:
        drawn = self._drawn.get(self._selected_id or "") if self.has_focus else None
        return drawn.entry if drawn and isinstance(drawn.entry, Post) else None

    def show(self, conversation: Conversation | None, entries: Sequence[Entry], intro: str) -> None:
        """`intro` is Markdown that stands above the first entry."""
        self._conversation, self._entries, self._intro = conversation, entries, intro
        if all(entry.id != self._sought for entry in entries):
            self._sought = None  # It was deleted meanwhile.
        self._lay_out()

    def forget_looks(self) -> None:
        """Draw every entry afresh next time, because a name or the like has changed."""
        self._drawn_width = 0

    def follow(self) -> None:
        """Go to the newest message, and stay there as more arrive."""
        self._following, self._sought = True, None
        self._place(None)

    def start_at(self, first_new: str | None) -> None:
        """Draw the line above this message, and open there once it is shown."""
        self._first_new = self._sought = first_new

    def reveal(self, message_id: str) -> None:
        self._sought = self._selected_id = message_id
        self._lay_out()

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        index = self._index_at(y)
        if not 0 <= index < len(self._strips):
            return Strip.blank(width, self.rich_style)
        selected = self._drawn[post.id] if (post := self.selected) else None
        marked = selected and selected.top <= index < selected.bottom
        gutter = Segment("▌", palette().accent) if marked else Segment(" ")
        strip = Strip([gutter, *self._strips[index]]).adjust_cell_length(width)
        return strip.apply_style(self.rich_style + (palette().raised if marked else None))

    def on_resize(self) -> None:
        self._lay_out()

    def on_focus(self) -> None:
        visible = [post for post in self._posts() if self._drawn[post.id].top < self._bottom_line]
        if self._selected_id is None and visible:
            self._selected_id = visible[-1].id
        self.refresh()

    def on_blur(self) -> None:
        self._selected_id = None
        self.refresh()

    def on_click(self, click: events.Click) -> None:
        index = self._index_at(click.y)
        for post in self._posts():
            drawn = self._drawn[post.id]
            if drawn.top <= index < drawn.bottom:
                self._selected_id = post.id
                self.refresh()
                if click.chain > 1 or (post.reply_count and index == drawn.bottom - 1):
                    self.post_message(self.Chosen(self, post))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if not self._placing and self.size.height:
            self._following = new_value >= self.max_scroll_y
            if new_value < min(old_value, self.size.height):
                self.post_message(self.ReachedTop())
            elif self._following:
                self.post_message(self.ReachedBottom())

    def action_select(self, step: int) -> None:
        ids = [post.id for post in self._posts()]
        index = ids.index(self._selected_id) + step if self._selected_id in ids else len(ids) - 1
        if step > 0 and (index >= len(ids) or not ids):
            self.post_message(self.LeftBottom())
        elif index < 0:
            self.scroll_home(animate=False)
        else:
            self._selected_id = ids[index]
            drawn = self._drawn[ids[index]]
            span = Region(0, drawn.top, 1, min(len(drawn.strips), self.size.height))
            self.scroll_to_region(span, animate=False, immediate=True)
            self.refresh()

    def action_choose(self, action: str) -> None:
        if post := self.selected:
            self.post_message(self.Chosen(self, post, action))

    @property
    def _bottom_line(self) -> int:
        return self.scroll_offset.y + self.size.height

    def _index_at(self, y: int) -> int:
        # A short channel rests on the composer; a thread hangs from its root.
        spare = 0 if self._in_thread else max(self.size.height - len(self._strips), 0)
        return self.scroll_offset.y + y - spare

    def _posts(self) -> list[Post]:
        return [each.entry for each in self._drawn.values() if isinstance(each.entry, Post)]

    def _lay_out(self) -> None:
        width = self.scrollable_content_region.width - _GUTTER
        if width <= 0:
            return
        top = self.scroll_offset.y
        first = next((each for each in self._drawn.values() if each.bottom > top), None)
        anchor = (first.entry.id, top - first.top) if first else None
        self._draw(width, self._drawn if width == self._drawn_width else {})
        self._drawn_width = width
        if self._selected_id and self._selected_id not in self._drawn and not self._sought:
            # It was deleted, or was pending and now has its real id.
            self._selected_id = next((post.id for post in reversed(self._posts())), None)
        self._place(anchor)

    def _draw(self, width: int, cache: dict[str, _Drawn]) -> None:
        self._drawn = {}
        self._strips = self._to_strips(Markdown(self._intro).lines(width) if self._intro else [])
        if self._conversation is None:
            return
        painter = rows.Rows(self._workspace, self._conversation, width, self._in_thread)
        previous: Entry | None = None
        for entry in self._entries:
            divider = self._divider(previous, entry)
            continued = not divider and rows.continues(previous, entry)
            if not continued and self._strips:
                self._strips.append(Strip([]))
            if divider:
                self._strips += self._to_strips([rows.rule(divider, width)])
            drawn = cache.get(entry.id)
            if drawn is None or (drawn.entry, drawn.continued) != (entry, continued):
                lines = painter.of(entry, continued=continued)
                drawn = _Drawn(entry, continued, self._to_strips(lines))
            drawn.top = len(self._strips)
            self._drawn[entry.id] = drawn
            self._strips += drawn.strips
            previous = entry

    def _divider(self, previous: Entry | None, entry: Entry) -> str:
        if self._in_thread and previous in (None, self._entries[0]):
            return counted(len(self._entries) - 1, "reply", "replies") if previous else ""
        day = clock.day_label(entry.created_at)
        labels = [] if previous and clock.day_label(previous.created_at) == day else [day]
        return " · ".join([*labels, rows.NEW] if entry.id == self._first_new else labels)

    def _place(self, anchor: tuple[str, int] | None) -> None:
        """Keep to the bottom, or keep the same row of the same message at the top."""
        self._placing = True
        self.virtual_size = Size(0, len(self._strips))
        if self._sought and self._sought in self._drawn and self.size.height:
            anchor, self._sought = (self._sought, -_LINES_OF_CONTEXT), None
            self._following = self._drawn[anchor[0]].top + anchor[1] >= self.max_scroll_y
        if self._following or anchor is None or anchor[0] not in self._drawn:
            line = self.max_scroll_y if self._following else self.scroll_offset.y
        else:
            line = self._drawn[anchor[0]].top + anchor[1]
        self.scroll_to(y=line, animate=False, immediate=True, force=True)
        self._placing = False
        self.refresh()

    def _to_strips(self, lines: list[Text]) -> list[Strip]:
        console = self.app.console
        return [Strip(Text.assemble(line).render(console)) for line in lines]
