"""The line at the top of a pane."""

from textual.content import Content
from textual.widget import Widget


class Header(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._title = self._detail = self._aside = ""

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
    room = max(width - right.cell_length - 2 * bool(right), 1)
    return left.truncate(room, ellipsis=True, pad=True) + ("  " if right else "") + right
