"""The timeline widget: scrolling and selecting. It renders only what is in view."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import Offset
from textual.message import Message
from textual.strip import Strip

from buzz_core.client.state.entries import Post, StepLine
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.tasks.activity import Step
from buzz_tui import actions, clock, settings
from buzz_tui.theme import palette
from buzz_tui.widgets.common import vim
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.timeline.layout import (
    MARGIN,
    RenderCache,
    RenderedEntry,
    ScrollAnchor,
    TimelineContent,
    Viewport,
)
from buzz_tui.widgets.timeline.pictures import PictureRenderer
from buzz_tui.widgets.timeline.rows import INDENT
from buzz_tui.widgets.timeline.steps import StepExpansion, can_open, entry_with, text_of

if TYPE_CHECKING:
    from buzz_core.protocol.git.repos import RepoLink

_LINES_OF_CONTEXT = 2
_WHEEL_LINES = 3
_PREFETCH_ENTRIES = 20


class Timeline(LineWidget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = vim.movement()

    @dataclass
    class Chosen(Message):
        timeline: "Timeline"
        post: Post
        action: str = "reply"

    @dataclass
    class TaskKeyPressed(Message):
        action: str

    @dataclass
    class TextChosen(Message):
        """It was dragged over, or is a step's."""

        text: str

    @dataclass
    class LinkClicked(Message):
        link: "RepoLink"

    class Moved(Message):
        """The view or the selection changed."""

    class NearedTop(Message):
        pass

    class LeftBottom(Message):
        """The selection moved down past the last message."""

    def __init__(self, workspace: Workspace, pictures: PictureRenderer, *, in_thread: bool) -> None:
        super().__init__()
        self._in_thread = in_thread
        self._cache = RenderCache(self, workspace, pictures, in_thread)
        self._content: TimelineContent | None = None
        self._empty_text = ""
        self._in_view: list[tuple[int, int]] = []
        self._measured: dict[int, RenderedEntry] = {}
        self._anchor: ScrollAnchor | None = None
        self._scroll_target: Post | StepLine | None = None
        """The message to scroll to, once there is a screen to measure against."""
        self._selected: Post | StepLine | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._mouse_selection: MouseSelection | None = None
        self._plain_strips: list[Strip] = []

    @property
    def is_following(self) -> bool:
        return self._anchor is None and self._scroll_target is None

    @property
    def selected(self) -> Post | None:
        return self._selected if self.has_focus and isinstance(self._selected, Post) else None

    @property
    def cursor(self) -> Post | StepLine | None:
        """What is selected, also while a dialog has the focus."""
        return self._selected

    @property
    def task_keys(self) -> list[str]:
        """The actions on a task that have their keys here. They win over those on a message."""
        is_unsent = self.selected and self.selected.outbox_entry
        has_task = self._content and self._content.task
        return [x.name for x in actions.ON_TASK] if has_task and not is_unsent else []

    def opening_of(self, line: StepLine) -> StepExpansion:
        return self._cache.opening_of(line)

    def show(self, shown: TimelineContent | None, empty_text: str = "") -> None:
        self._content = shown
        self._empty_text = shown.intro if shown else empty_text
        self._lay_out()

    def invalidate(self) -> None:
        """Draw every entry afresh next time, because a name or the like has changed."""
        self._cache.clear()

    def start_at(self, first_new: Post | None) -> None:
        """Draw the line above this message and open there, or with none at the bottom."""
        self.draw_line_above(first_new)
        self._anchor, self._scroll_target = None, first_new

    def draw_line_above(self, first_new: Post | None) -> None:
        self._cache.first_new = first_new.id if first_new else None

    def follow(self) -> None:
        """Go to the newest message, and stay there as more arrive."""
        self._anchor = self._scroll_target = None
        self._lay_out()

    def reveal(self, post: Post | None) -> None:
        self._scroll_target = self._selected = post
        self._lay_out()

    def reveal_step(self, agent: str, step: Step) -> None:
        """Select it and open it, if it is here."""
        if self._content and (entry := entry_with(self._content.entries, agent, step)):
            if isinstance(entry, StepLine) and can_open(entry):
                self._cache.openings[entry.id] = StepExpansion.WHOLE
            self._scroll_target = self._selected = entry
            self._lay_out()

    def bring_into_view(self, post: Post | None) -> None:
        self._scroll_target = post
        self._lay_out()

    def scroll_lines(self, lines: int) -> None:
        if view := self._viewport():
            start = view.at(self._anchor)
            self._go(view, view.starting(start[0][0], start[0][1] + lines))

    def fit(self) -> None:
        self.invalidate()
        self._lay_out()

    def watch_has_focus(self, has_focus: bool) -> None:
        if self.screen.focused not in (None, self):  # Not for an overlay, or another window.
            self._selected = None
        elif has_focus and self._selected is None:
            self._selected = self._first_selectable([index for index, _ in reversed(self._in_view)])
        self._lay_out()

    def on_key(self, event: events.Key) -> None:
        key = event.character if event.is_printable else event.key
        keys = settings.current()
        action = next((x.name for x in actions.ON_MESSAGE if keys.key_of(x.name) == key), None)
        action = "delete" if key == "delete" else action
        if on_task := next((x for x in self.task_keys if keys.key_of(x) == key), None):
            self.post_message(self.TaskKeyPressed(on_task))
        elif isinstance(self._selected, StepLine) and (action or key == "enter"):
            self._act_on_step(self._selected, "reply" if key == "enter" else action)
        elif isinstance(self._selected, Post) and action:
            self.post_message(self.Chosen(self, self._selected, action))
        else:
            return
        event.stop()

    def on_unmount(self) -> None:
        self._stop_clocks()

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(_WHEEL_LINES)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._mouse_selection = MouseSelection(event.offset, event.offset)
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._mouse_selection:
            self._mouse_selection.end = event.offset
            self.paint(self._mouse_selection.shown_on(self._plain_strips))

    def on_mouse_up(self) -> None:
        self.release_mouse()
        selection, self._mouse_selection = self._mouse_selection, None
        if selection and selection.has_moved:
            self.suppress_click()
            self.post_message(self.TextChosen(selection.text(self._plain_strips)))
        self._lay_out()

    def on_click(self, click: events.Click) -> None:
        self._lay_out()
        line = click.y - self._spare_lines
        if 0 <= line < len(self._in_view) and (
            post := self._first_selectable([self._in_view[line][0]])
        ):
            index, row = self._in_view[line]
            rendered = self._rendered(index)
            is_on_summary = rendered.lines[row].plain.startswith(("╰", "├", "│"))
            self._selected = post
            self._lay_out()
            self.post_message(self.Moved())
            if link := code_links.under_pointer(click.style):
                self.post_message(self.LinkClicked(link))
            elif isinstance(post, StepLine):
                if row == rendered.lead:
                    self._act_on_step(post, "reply")
                elif row == rendered.lead + 1 and self.opening_of(post) is StepExpansion.END:
                    self._act_on_step(post, "whole")
            elif click.chain > 1 or is_on_summary:
                self.post_message(self.Chosen(self, post))

    def action_step(self, step: int) -> None:
        self._mouse_selection = None
        self._lay_out()  # A message may have come or gone since the last redraw.
        view = self._viewport()
        index = view.entries.index_of(self._selected) if view and self._selected else None
        if view is None or index is None:
            if step > 0:
                self.post_message(self.LeftBottom())
            return
        rendered = self._rendered(index)
        edge = (index, len(rendered.lines) - 1 if step > 0 else rendered.lead)
        stop = len(view.entries) if step > 0 else -1
        if edge not in self._in_view and any(index == each for each, _ in self._in_view):
            self.scroll_lines(step * (view.height // 2))  # There is more of this one to read.
        elif post := self._first_selectable(range(index + step, stop, step)):
            self._select(view, post)
        elif step > 0:
            self.post_message(self.LeftBottom())
        else:
            self.scroll_lines(-view.height)

    def action_page(self, fraction: float) -> None:
        self.scroll_lines(int(fraction * max(self.size.height - 2, 2)))
        in_view = [index for index, _ in self._in_view]
        if self.has_focus and (
            post := self._first_selectable(in_view[:: -1 if fraction > 0 else 1])
        ):
            self._selected = post
            self._lay_out()

    def action_end(self, last: bool) -> None:
        if view := self._viewport():
            self._selected = self._first_selectable(range(len(view.entries))[:: -1 if last else 1])
            self._go(view, view.at_bottom() if last else view.starting(0, 0))

    def _act_on_step(self, line: StepLine, action: str | None) -> None:
        if action == "copy":
            self.post_message(self.TextChosen(text_of(line)))
        elif action in ("reply", "whole") and can_open(line):
            closes = action == "reply" and self.opening_of(line) is not StepExpansion.CLOSED
            self._set_opening(line, StepExpansion.CLOSED if closes else StepExpansion.WHOLE)

    def _set_opening(self, line: StepLine, opening: StepExpansion) -> None:
        """The line stays where it is on the screen, unless more of it then shows by moving up."""
        self._lay_out()
        before = self._in_view
        self._cache.openings[line.id] = opening
        if (view := self._viewport()) and before:
            index = view.entries.index_of(line)
            top = min(before[0], (index, self._rendered(index).lead))
            self._anchor = view.anchor_of(view.starting(*top))
            self._select(view, line)

    def _stop_clocks(self) -> None:
        if self._tick:
            self._tick.cancel()
        self._tick = None

    def _run_clocks(self) -> None:
        """Only while one is in view, so that an idle window does nothing."""
        self._stop_clocks()
        has_clock = any(self._rendered(index).has_clock for index, _ in self._in_view)
        if has_clock and self.is_attached and self.screen.is_active:
            loop = asyncio.get_running_loop()
            self._tick = loop.call_later(1.01 - clock.now() % 1, self.call_later, self._lay_out)

    @property
    def _spare_lines(self) -> int:
        # A short channel is drawn at the bottom, and a short thread at the top.
        return 0 if self._in_thread else self.size.height - len(self._in_view)

    def _viewport(self) -> Viewport | None:
        self._measured = {}
        if not (self._content and self._content.entries and self.size.area):
            return None
        entries = self._content.entries
        return Viewport(entries, lambda n: len(self._rendered(n).lines), self.size.height)

    def _rendered(self, index: int) -> RenderedEntry:
        assert self._content, "there are entries"
        if index not in self._measured:
            self._measured[index] = self._cache.get(self._content, index)
        return self._measured[index]

    def _first_selectable(self, indexes: range | list[int]) -> Post | StepLine | None:
        entries = self._content.entries if self._content else ()
        found = (entries[index] for index in indexes if index < len(entries))
        return next((entry for entry in found if isinstance(entry, Post | StepLine)), None)

    def _select(self, view: Viewport, post: Post | StepLine) -> None:
        self._selected = post
        index = view.entries.index_of(post)
        lines = view.at(self._anchor)
        rendered = self._rendered(index)
        if (index, rendered.lead) < lines[0]:
            lines = view.starting(index, 0)
        elif (index, len(rendered.lines) - 1) > lines[-1]:
            lines = view.starting(index, min(len(rendered.lines) - view.height, rendered.lead))
        self._go(view, lines)

    def _go(self, view: Viewport, lines: list[tuple[int, int]]) -> None:
        self._anchor = view.anchor_of(lines)
        self._scroll_target = None
        self._lay_out()
        message = self.NearedTop() if lines[0][0] < _PREFETCH_ENTRIES else self.Moved()
        self.post_message(message.set_sender(self))  # It would stop at a pane that set it off.

    def _lay_out(self) -> None:
        if self._mouse_selection and self._mouse_selection.has_moved:
            return  # The text holds still under the pointer.
        view = self._viewport()
        if view is None:
            self._in_view = []
            self._selected = self._selected if self._scroll_target else None
            prose = RenderedEntry(self._cache.prose(self._empty_text if self.size.area else ""), 0)
            strips = [self._cache.strip(prose, row) for row in range(len(prose.lines))]
        else:
            strips = self._strips_in(view)
        spare = 0 if self._in_thread else self.size.height - len(strips)
        self._plain_strips = [self.fill(Strip([]))] * spare + strips
        self.paint(self._plain_strips)
        self._run_clocks()

    def _strips_in(self, view: Viewport) -> list[Strip]:
        entries = view.entries
        if target := self._scroll_target:
            self._in_view = view.starting(entries.index_of(target), -_LINES_OF_CONTEXT)
        else:
            self._in_view = view.at(self._anchor)
        self._anchor = view.anchor_of(self._in_view)
        self._scroll_target = None
        chosen = -1
        if self._selected:  # It may have changed or gone, or have been pending and now be sent.
            place = min(entries.index_of(self._selected), len(entries) - 1)
            self._selected = self._first_selectable(range(place, -1, -1))
            chosen = entries.index_of(self._selected) if self.has_focus and self._selected else -1
        strips = [
            self._cache.strip(self._rendered(index), row, is_selected=index == chosen)
            for index, row in self._in_view
        ]
        if self._anchor:
            y = self._in_view[0][0] * len(strips) // len(entries)
            thumb = Strip([Segment("▐", self.base_style + palette().quiet)])
            strips[y] = Strip.join([strips[y].crop(0, self.size.width - MARGIN), thumb])
        return strips


@dataclass
class MouseSelection:
    """Text that is being selected with the mouse."""

    start: Offset
    end: Offset

    @property
    def has_moved(self) -> bool:
        return self.start != self.end

    def text(self, strips: Sequence[Strip]) -> str:
        lines = []
        for strip, span in self._spans(strips):
            if span:
                words = strip.crop(*span).text.rstrip()
                lines.append(words.removeprefix(INDENT) if span[0] == MARGIN else words)
        return "\n".join(lines)

    def shown_on(self, strips: Sequence[Strip]) -> list[Strip]:
        return [_reversed(strip, *span) if span else strip for strip, span in self._spans(strips)]

    def _spans(self, strips: Sequence[Strip]) -> list[tuple[Strip, tuple[int, int] | None]]:
        first, last = sorted((self.start, self.end), key=lambda point: (point.y, point.x))
        spans: list[tuple[Strip, tuple[int, int] | None]] = []
        for y, strip in enumerate(strips):
            edge = strip.cell_length - MARGIN
            left = min(max(first.x if y == first.y else 0, MARGIN), edge)
            right = min(max(last.x + 1, left) if y == last.y else edge, edge)
            spans.append((strip, (left, right) if first.y <= y <= last.y else None))
        return spans


def _reversed(strip: Strip, left: int, right: int) -> Strip:
    chosen = strip.crop(left, right).apply_style(Style(reverse=True))
    return Strip.join([strip.crop(0, left), chosen, strip.crop(right, strip.cell_length)])
