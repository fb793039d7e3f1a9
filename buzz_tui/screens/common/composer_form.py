"""A form around one text of several lines, which enter submits."""

from dataclasses import dataclass
from typing import TypeVar

from textual import on
from textual.app import ComposeResult
from textual.message import Message

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_tui.screens.common.form import DraftForm
from buzz_tui.settings import hint
from buzz_tui.storage.window_state import FormDraft
from buzz_tui.widgets.room.completion import Completer
from buzz_tui.widgets.room.composer import Composer

Result = TypeVar("Result")


class _FormComposer(Composer):
    """The text stays until the form has succeeded, and it may be empty."""

    @dataclass
    class Left(Message):
        """Up was pressed on the first row, or down on the last."""

        step: int

    def _handle(self, key: str) -> bool:
        is_first = self.navigator.is_first_wrapped_line(self.cursor_location)
        is_last = self.navigator.is_last_wrapped_line(self.cursor_location)
        if (key == "up" and is_first) or (key == "down" and is_last):
            self.post_message(self.Left(-1 if key == "up" else 1))
            return True
        if key != "enter":
            return super()._handle(key)
        self.post_message(self.Submitted(self.text, frozenset(self._chosen)))
        return True


class ComposerForm(DraftForm[Result]):
    AUTO_FOCUS = "Composer"

    def __init__(
        self,
        title: str,
        verb: str,
        state: RelayState,
        draft: FormDraft,
        placeholder: str = "",
        channel: Conversation | None = None,
        keys: str = "",
    ) -> None:
        """With a channel, `@` completes its members. `keys` are named before the usual ones."""
        new_line = " ".join(hint("newline", "new line"))
        keys = f"{keys}  enter {verb.lower()}  {new_line}  esc later".strip()
        super().__init__(title, verb, keys, draft)
        self.composer = _FormComposer(Completer(state, channel))
        self.composer.placeholder = placeholder
        self.picked_members: frozenset[str] = frozenset()
        self.first_text = draft.text or draft.start

    @property
    def written(self) -> str:
        return self.composer.text

    def composer_fields(self) -> ComposeResult:
        yield from (self.composer, self.composer.suggestions)

    def on_mount(self) -> None:
        self.composer.set_draft(self.first_text)

    def leave_text(self, step: int) -> None:
        """Called for an arrow key that would pass the text's top (-1) or bottom (1)."""

    @on(_FormComposer.Left)
    def _left(self, event: _FormComposer.Left) -> None:
        self.leave_text(event.step)

    @on(Composer.Submitted)
    def _entered(self, event: Composer.Submitted) -> None:
        self.picked_members = event.chosen
        self.action_submit()
