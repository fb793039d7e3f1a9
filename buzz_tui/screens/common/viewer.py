"""Plain text on a screen of its own, with no border in the way of selecting it."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, Self

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from buzz_core.text import printable
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import code_lines, wrapped


class Viewer(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter", "leave"),
        Binding("c", "copy"),
    ]

    def __init__(
        self, title: str, detail: str, lines: Callable[[int], list[Text]], to_copy: str
    ) -> None:
        super().__init__()
        self._header, self._reader = TitleBar(title, detail), Reader()
        self._lines, self._to_copy = lines, to_copy

    @classmethod
    def of_events(cls, forms: Sequence[str]) -> Self:
        # As escapes, controls stay visible here and a copy still verifies.
        text = "".join(c if c.isprintable() or c == "\n" else _escaped(c) for c in "\n".join(forms))
        detail = "its id and signature were verified" if len(forms) == 1 else "and then its edits"
        return cls("Signed event", detail, partial(code_lines, text, "json"), text)

    @classmethod
    def of_text(cls, title: str, text: str) -> Self:
        text = printable(text)
        return cls(title, "", partial(wrapped, Text(text)), text)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._reader)
        yield KeyBar(("↑↓", "scroll"), ("c", "copy"), ("esc", "back"))

    def on_mount(self) -> None:
        self._reader.show(self._lines)

    async def action_copy(self) -> None:
        await self.copy(self._to_copy)


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1].replace("\x7f", "\\u007f")
