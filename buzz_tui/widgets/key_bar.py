"""The line of key hints at the bottom of a screen."""

from collections.abc import Sequence

from textual.content import Content
from textual.widget import Widget

Hint = tuple[str, str]


class KeyBar(Widget):
    def __init__(self, *hints: Hint) -> None:
        super().__init__()
        self._hints: Sequence[Hint] = hints

    def show(self, *hints: Hint) -> None:
        if hints != self._hints:
            self._hints = hints
            self.refresh()

    def render(self) -> Content:
        bound = (hint for hint in self._hints if hint[0])
        hints = [Content.assemble((key, "bold $accent"), f" {label}") for key, label in bound]
        # The last two are the ways out, so those before them give way first.
        while len(hints) > 2 and Content("  ").join(hints).cell_length > self.size.width:
            del hints[-3]
        return Content("  ").join(hints)
