"""The title line at the top of a pane or screen, and the line of key hints at the bottom."""

from collections.abc import Sequence

from textual.content import Content
from textual.widget import Widget

Hint = tuple[str, str]


class TitleBar(Widget):
    def __init__(self, title: str = "", detail: str = "") -> None:
        super().__init__()
        self._title, self._detail, self._aside = title, detail, ""

    def show(self, title: str, detail: str = "", aside: str = "") -> None:
        if (title, detail, aside) != (self._title, self._detail, self._aside):
            self._title, self._detail, self._aside = title, detail, aside
            self.refresh()

    def render(self) -> Content:
        detail = f"  {self._detail}" if self._detail else ""
        left = Content.assemble((self._title, "bold"), (detail, "$quiet"))
        return _spread(left, Content.styled(self._aside, "$quiet"), self.size.width)


def _spread(left: Content, right: Content, width: int) -> Content:
    """Put two texts at the ends of one line. The left one is cut if they would touch."""
    gap = "  " if right else ""
    room = max(width - right.cell_length - len(gap), 1)
    return left.truncate(room, ellipsis=True, pad=True) + gap + right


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
        hints = [
            Content.assemble((key, "bold $accent"), f" {label}".rstrip()) for key, label in bound
        ]
        # The last two lead out of the screen, so those before them are dropped first.
        while len(hints) > 2 and Content("  ").join(hints).cell_length > self.size.width:
            del hints[-3]
        return Content("  ").join(hints)
