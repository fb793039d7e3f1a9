"""Where a message is written, with its list of completions."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList, TextArea

from buzz_core.protocol.profiles import Profile
from buzz_core.text import printable
from buzz_tui.widgets.completion import Suggestion, suggest


class Suggestions(OptionList, can_focus=False):
    offered: tuple[Suggestion, ...] = ()

    def offer(self, suggestions: list[Suggestion]) -> None:
        if tuple(suggestions) == self.offered:
            return
        self.offered = tuple(suggestions)
        widest = max((len(each.text) for each in suggestions), default=0)
        self.set_options(
            Content.assemble(each.text.ljust(widest + 2), (each.note, "$quiet not bold"))
            for each in suggestions
        )
        self.highlighted = 0
        self.display = bool(suggestions)

    @property
    def current(self) -> Suggestion | None:
        return self.offered[self.highlighted or 0] if self.offered else None


class SafeTextArea(TextArea):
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

    def __init__(self, suggestions: Suggestions, members: Callable[[], list[Profile]]) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self._suggestions = suggestions
        self._members = members
        self._chosen: set[str] = set()
        self._dismissed_at: str | None = None

    def set_draft(self, text: str) -> None:
        self.load_text(text)
        self.move_cursor(self.document.end)

    def accept(self, suggestion: Suggestion) -> None:
        row, column = self.cursor_location
        start = (row, column - len(suggestion.typed))
        self.replace(f"{suggestion.text} ", start, (row, column), maintain_selection_offset=False)
        if suggestion.key:
            self._chosen.add(suggestion.key)
        self._dismissed_at = self._before_cursor

    def on_text_area_selection_changed(self) -> None:
        self._suggest()

    def on_blur(self) -> None:
        self._suggestions.offer([])

    def on_key(self, event: events.Key) -> None:
        self._suggest()  # Keys can come faster than the messages that announce an edit.
        if self._steer_suggestions(event.key) or self._handle(event.key):
            event.stop()
            event.prevent_default()

    def _steer_suggestions(self, key: str) -> bool:
        current = self._suggestions.current
        if current is None:
            return False
        is_alone = len(self._suggestions.offered) == 1
        if key == "tab" or (key == "enter" and not (is_alone and current.typed == current.text)):
            self.accept(current)
        elif key == "down":
            self._suggestions.action_cursor_down()
        elif key == "up":
            self._suggestions.action_cursor_up()
        elif key == "escape":
            self._dismissed_at = self._before_cursor
            self._suggest()
        else:
            return False
        return True

    def _handle(self, key: str) -> bool:
        if key == "enter":
            if self.text.strip():
                self.post_message(self.Submitted(self.text, frozenset(self._chosen)))
                self._chosen.clear()
                self.clear()
        elif key in ("ctrl+j", "shift+enter"):
            self.replace("\n", *self.selection, maintain_selection_offset=False)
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

    def _suggest(self) -> None:
        before = self._before_cursor
        wanted = self.has_focus and before and before != self._dismissed_at
        self._suggestions.offer(suggest(before, self._members()) if wanted else [])
