"""What every form shares: a titled box, one line for what is wrong, and enter to submit."""

from typing import ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Static

from buzz_core.errors import BuzzError
from buzz_tui.widgets.choice import Choice

Result = TypeVar("Result")


class Form(ModalScreen[Result | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        Binding("ctrl+s", "submit"),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, title: str, verb: str, keys: str = "tab next  esc cancel") -> None:
        super().__init__()
        self._title, self._keys = title, keys
        self._problem = Static(classes="problem")
        self._button = Button(verb, compact=True)
        self._busy = False

    def fields(self) -> ComposeResult:
        raise NotImplementedError

    async def submit(self) -> Result:
        """Act on the fields. A `BuzzError` is shown, and the form stays as it is."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog", can_focus=False) as dialog:
            dialog.border_title = Content(self._title)
            dialog.border_subtitle = Content(self._keys)
            yield from self.fields()
            yield self._problem
            yield Horizontal(self._button, classes="buttons")

    def action_cancel(self) -> None:
        if not self._busy:
            self.dismiss(None)

    @on(Button.Pressed)
    def action_submit(self) -> None:
        if not self._busy:
            self._busy = True
            self.run_worker(self._submit())

    @on(Input.Submitted)
    @on(Choice.Confirmed)
    def _advance(self) -> None:
        """Enter moves to the next field, and submits from the last."""
        if self.focus_chain[-2] is self.focused:
            self.action_submit()
        else:
            self.focus_next()

    async def _submit(self) -> None:
        label, self._button.label = self._button.label, "Working…"
        try:
            self.dismiss(await self.submit())
        except BuzzError as error:
            self._problem.update(Content(str(error)))
            self._problem.display = True
            self._button.label = label
            self._busy = False


def field(label: str, widget: Widget, id_: str | None = None) -> Horizontal:
    return Horizontal(Label(label), widget, classes="field", id=id_)


def text_input(placeholder: str, value: str = "") -> Input:
    widget = Input(value, placeholder, compact=True)
    widget.cursor_blink = False
    return widget
