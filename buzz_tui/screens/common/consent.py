"""A full screen of text that must be read before it can be accepted."""

from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common.bars import Hint, KeyBar, TitleBar
from buzz_tui.widgets.common.consent_text import ConsentText
from buzz_tui.widgets.text.exact_text import TextSection


class ConsentScreen(Overlay[bool]):
    """A subclass binds the keys that `yes` and `others` name."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "leave")]

    def __init__(
        self, title: str, detail: str, parts: Sequence[TextSection], yes: Hint, *others: Hint
    ) -> None:
        super().__init__()
        self.text = ConsentText(parts)
        self._header = TitleBar(title, detail)
        self._keys = KeyBar(*others)
        self._yes, self._others = yes, others

    @property
    def can_agree(self) -> bool:
        return self.text.can_agree

    def compose(self) -> ComposeResult:
        yield from (self._header, self.text, self._keys)

    def action_answer(self, is_yes: bool) -> None:
        if self.can_agree or not is_yes:
            self.leave(is_yes)

    @on(ConsentText.Progressed)
    def _show_keys(self) -> None:
        reading = ("↑↓", "scroll") if self.text.is_seen else ("space", self.text.more)
        yes = [self._yes] if self.can_agree else []
        self._keys.show(reading, *yes, *self._others)
