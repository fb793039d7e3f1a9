"""The base class of full-screen lists, such as search, the inbox and the settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.messages import Message
from buzz_tui import actions, clock
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.widgets.common.bars import Hint, KeyBar, TitleBar
from buzz_tui.widgets.common.row_list import RowList
from buzz_tui.widgets.text import titles

T = TypeVar("T")


@dataclass(frozen=True)
class ListRow:
    content: Content
    pick: Callable[[], object] | None = None
    """A row without one is a heading."""
    closes: bool = True
    item: object = None
    """What the row stands for. `update_rows` keeps the highlight on it."""


class Listing(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-8)"),
        Binding("pagedown", "move(8)"),
        *(Binding(actions.BY_NAME[x].key, f"go({x!r})", id=x) for x in actions.ON_ANY_LIST),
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

    def show_error(self, text: str) -> None:
        self.set_status(text, is_problem=True)

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Show a `BuzzError` from the block in the status line."""
        try:
            yield
        except BuzzError as error:
            self.show_error(str(error))

    def show(self, rows: Iterable[ListRow], *, keep_place: bool = False) -> None:
        place = self.list.highlighted if keep_place else None
        self.rows = []
        self.list.clear_options()
        self.extend(rows)
        if place is not None and self.rows:
            self.list.highlighted = min(place, len(self.rows) - 1)

    def update_rows(self, rows: Iterable[ListRow]) -> None:
        """Show newer rows. One that arrives must not change what the next key acts on."""
        rows, chosen = list(rows), self.highlighted_in(self.rows)
        if [(x.content, x.item) for x in rows] == [(x.content, x.item) for x in self.rows]:
            self.rows = rows
            return
        self.show(rows, keep_place=True)
        if chosen and chosen.item in (items := [row.item for row in rows]):
            self.list.highlighted = items.index(chosen.item)

    def highlighted_in(self, items: Sequence[T]) -> T | None:
        """Return the highlighted one of `items`, which has one for each row."""
        return None if self.list.highlighted is None else items[self.list.highlighted]

    def extend(self, more: Iterable[ListRow]) -> None:
        rows = list(more)
        self.rows += rows
        self.list.add_options(Option(row.content, disabled=row.pick is None) for row in rows)
        if self.list.highlighted is None:
            self.list.highlighted = next((n for n, x in enumerate(self.rows) if x.pick), None)

    def load_more(self) -> None:
        """Called near the end of the list. Override it to add more rows."""

    def action_go(self, name: str) -> None:
        """Only over other lists, since a form beneath would lose what was typed in it."""
        app = self.app
        overlays = [screen for screen in app.screen_stack if isinstance(screen, Overlay)]
        if self.is_active and all(isinstance(screen, Listing) for screen in overlays):
            for _ in overlays:
                app.pop_screen()
            app.call_next(app.run_action, f"perform({name!r})")

    def action_move(self, step: int) -> None:
        self.list.action_step(step)

    @on(OptionList.OptionSelected)
    def pick(self) -> None:
        row = self.highlighted_in(self.rows)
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
    if isinstance(text, Message) and text.corrected_by:
        note = f"edited by {state.people[text.corrected_by].name}  {note}".strip()
    details = "  ".join(filter(None, (note, where, clock.moment_label(text.created_at))))
    return Content.assemble((state.people[text.author].name, "bold"), (f"  {details}", "$quiet"))
