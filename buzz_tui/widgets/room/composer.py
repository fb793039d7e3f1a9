"""Where a message is written, with its list of completions."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.message import Message
from textual.strip import Strip
from textual.widgets import OptionList, TextArea

from buzz_core.errors import BuzzError
from buzz_core.text import printable
from buzz_tui import settings, terminal
from buzz_tui.widgets.room.completion import Completer, Suggestion

_MAX_PADDED_CELLS = 16
"""One long name must not push every note out of view."""


class SuggestionList(OptionList, can_focus=False):
    def __init__(self, accept: Callable[[Suggestion], None]) -> None:
        super().__init__()
        self.offered: tuple[Suggestion, ...] = ()
        self.is_browsed = False
        """Whether the arrows have moved in it."""
        self._accept = accept

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._accept(self.offered[event.option_index])

    def offer(self, suggestions: list[Suggestion]) -> None:
        if tuple(suggestions) == self.offered:
            return
        self.offered = tuple(suggestions)
        self.is_browsed = False
        widest = min(max((cell_len(x.text) for x in suggestions), default=0), _MAX_PADDED_CELLS)
        self.set_options(
            Content.assemble(
                Content(each.text and f"{each.text}  ").extend_right(
                    max(widest - cell_len(each.text), 0)
                ),
                (each.note, "$quiet not bold"),
            )
            for each in suggestions
        )
        self.highlighted = 0
        self.display = bool(suggestions)

    @property
    def current(self) -> Suggestion | None:
        return self.offered[self.highlighted or 0] if self.offered else None


class SafeTextArea(TextArea):
    def __init__(self, placeholder: str = "") -> None:
        super().__init__(placeholder=placeholder, highlight_cursor_line=False)
        self.cursor_blink = False

    def set_draft(self, text: str) -> None:
        if text or self.text:
            self.load_text(text)
            self.move_cursor(self.document.end)
        self.history.clear()  # Undo must not bring another conversation's text here.

    def render_line(self, y: int) -> Strip:
        """Textual raises if it has to wrap the placeholder in no room."""
        return super().render_line(y) if self.content_size.width else Strip.blank(0)

    def open_editor(self) -> None:
        self.run_worker(self._edit_outside())

    def on_key(self, event: events.Key) -> None:
        keys = settings.current()
        # A terminal sends LF as ctrl+j, so that stays a line break until another action takes it.
        is_break = event.key.endswith(("+enter", "ctrl+j")) and event.key not in keys.keys.values()
        if is_break or event.key == keys.key_of("newline"):
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif event.key == keys.key_of("editor"):
            self.open_editor()
        else:
            return
        event.stop()
        event.prevent_default()

    async def _edit_outside(self) -> None:
        try:
            text = await terminal.edit(self.app, self.text)
            self.replace(text, (0, 0), self.document.end, maintain_selection_offset=False)
        except BuzzError as error:
            self.notify(str(error), severity="error", markup=False)

    async def _on_paste(self, event: events.Paste) -> None:
        """Textual goes on to call the base class's handler, which inserts the cleaned text."""
        event.text = printable(event.text)


class Composer(SafeTextArea):
    @dataclass
    class Submitted(Message):
        text: str
        chosen: frozenset[str]
        """The members that were picked from the list."""

    @dataclass
    class Scrolled(Message):
        pages: int

    class LeftTop(Message):
        """Up was pressed with nothing written."""

    class Typed(Message):
        """A person is writing, as opposed to a draft being loaded. Sent once a second at most."""

    def __init__(self, completer: Completer) -> None:
        super().__init__()
        self.suggestions = SuggestionList(self.accept)
        """The parent places it beside the composer."""
        self._completer = completer
        self._typed_at = 0.0
        self._chosen: set[str] = set()
        self._dismissed_at: str | None = None
        self._tabbed_at: str | None = None
        """The text before the cursor when tab asked for paths."""

    def accept(self, suggestion: Suggestion) -> None:
        if not suggestion.text:
            return
        row, column = self.cursor_location
        start = (row, column - len(suggestion.typed))
        is_folder = suggestion.is_path and suggestion.text.endswith("/")
        text = suggestion.text if is_folder else f"{suggestion.text} "
        self.replace(text, start, (row, column), maintain_selection_offset=False)
        if suggestion.key:
            self._chosen.add(suggestion.key)
        self._dismissed_at = None if is_folder else self._before_cursor

    def on_text_area_selection_changed(self) -> None:
        self.suggest()

    def on_blur(self) -> None:
        self.suggestions.offer([])

    def on_key(self, event: events.Key) -> None:
        self.suggest()  # Keys can come faster than the messages that announce an edit.
        if self._handle_suggestion_key(event.key) or self._handle(event.key):
            event.stop()
            event.prevent_default()
        elif event.is_printable and self.text and time.monotonic() - self._typed_at > 1:
            self._typed_at = time.monotonic()
            self.post_message(self.Typed())

    def _handle_suggestion_key(self, key: str) -> bool:
        current, before = self.suggestions.current, self._before_cursor
        was_asked = self._tabbed_at == before
        if key == "tab" and current is None and not was_asked:
            self._tabbed_at = before
            self.suggest()
            return self.suggestions.current is not None
        if current is None or not (current.text or key == "escape"):
            return False
        same_name = [each for each in self.suggestions.offered if each.text == current.text]
        is_complete = current.typed == current.text and len(same_name) == 1
        # Paths come late and unbidden, so they must not take an enter that was meant to send.
        is_unbidden = current.is_path and not (was_asked or self.suggestions.is_browsed)
        self.suggestions.is_browsed |= key in ("up", "down")
        if key == "tab" or (key == "enter" and not (is_complete or is_unbidden)):
            self.accept(current)
        elif key == "down":
            self.suggestions.action_cursor_down()
        elif key == "up":
            self.suggestions.action_cursor_up()
        elif key == "escape":
            self._dismissed_at = self._before_cursor
            self.suggest()
        else:
            return False
        return True

    def _handle(self, key: str) -> bool:
        if key == "enter":
            if self.text.strip():
                self.post_message(self.Submitted(self.text, frozenset(self._chosen)))
                self._chosen.clear()
                self.clear()
        elif key == "up" and not self.text:
            self.post_message(self.LeftTop())
        elif key in ("pageup", "pagedown"):
            self.post_message(self.Scrolled(-1 if key == "pageup" else 1))
        else:
            return False
        return True

    @property
    def _before_cursor(self) -> str:
        return self.get_text_range((0, 0), self.cursor_location)

    def suggest(self) -> None:
        before = self._before_cursor
        wanted = self.has_focus and before and before != self._dismissed_at
        if before != self._tabbed_at:
            self._tabbed_at = None
        wants_path = self._tabbed_at is not None
        found = self._completer.suggest(before, wants_path=wants_path) if wanted else []
        self.suggestions.offer(found)
