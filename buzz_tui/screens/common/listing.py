"""The base class of full-screen lists, such as search, the inbox and the settings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.messages import Message
from buzz_tui import clock
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common.bars import Hint, KeyBar, TitleBar
from buzz_tui.widgets.common.row_list import RowList
from buzz_tui.widgets.text import titles


@dataclass(frozen=True)
class ListRow:
    content: Content
    pick: Callable[[], object] | None = None
    """A row without one is a heading."""
    closes: bool = True


class Listing(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-8)"),
        Binding("pagedown", "move(8)"),
    ]

    def __init__(
        self, hints: Sequence[Hint], top: Widget | None = None, bottom: Widget | None = None
    ) -> None:
        """`top` and `bottom` go above and below the rows. An input on top keeps the focus."""
        super().__init__()
        self.header = TitleBar()
        self.rows: list[ListRow] = []
        self.list = RowList(can_focus=not isinstance(top, Input))
        self.keys = KeyBar(*hints, ("esc", "back"))
        self._top, self._bottom = top, bottom
        self._status = Static(classes="status" if top else "status -first")

    def compose(self) -> ComposeResult:
        widgets = (self.header, self._top, self._status, self.list, self._bottom, self.keys)
        yield from (widget for widget in widgets if widget is not None)

    def set_status(self, text: str | Content, *, is_problem: bool = False) -> None:
        self._status.update(Content(text) if isinstance(text, str) else text)
        self._status.set_class(is_problem, "-problem")

    def show(self, rows: Iterable[ListRow], *, keep_place: bool = False) -> None:
        place = self.list.highlighted if keep_place else None
        self.rows = []
        self.list.clear_options()
        self.extend(rows)
        if place is not None and self.rows:
            self.list.highlighted = min(place, len(self.rows) - 1)

    def is_showing(self, rows: Iterable[ListRow]) -> bool:
        return [row.content for row in rows] == [row.content for row in self.rows]

    def extend(self, more: Iterable[ListRow]) -> None:
        rows = list(more)
        self.rows += rows
        self.list.add_options(Option(row.content, disabled=row.pick is None) for row in rows)
        if self.list.highlighted is None:
            self.list.highlighted = next((n for n, x in enumerate(self.rows) if x.pick), None)

    def load_more(self) -> None:
        """Called near the end of the list. Override it to add more rows."""

    def action_move(self, step: int) -> None:
        self.list.action_step(step)

    @on(OptionList.OptionSelected)
    def pick(self) -> None:
        row = None if self.list.highlighted is None else self.rows[self.list.highlighted]
        if row and row.pick and row.closes:
            self.leave_for(row.pick)
        elif row and row.pick and self.is_active:
            row.pick()

    @on(OptionList.OptionHighlighted)
    def _highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_index >= len(self.rows) - 5:
            self.load_more()


def byline(state: RelayState, channel: str, text: Message | Canvas, note: str = "") -> Content:
    """Say who wrote a text, where and when."""
    conversation = state.conversations.get(channel)
    where = titles.heading(state, conversation) if conversation else ""
    details = "  ".join(filter(None, (note, where, clock.moment_label(text.created_at))))
    return Content.assemble((state.people[text.author].name, "bold"), (f"  {details}", "$quiet"))
