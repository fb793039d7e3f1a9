"""The base class of forms, the common dialogs, and helpers for fields."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Static, TextArea

from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import printable
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.storage.window_state import DRAFT_KEPT, FormDraft
from buzz_tui.widgets.common.choice import Choice
from buzz_tui.widgets.common.option_grid import OptionGrid
from buzz_tui.widgets.room.composer import SafeTextArea

Result = TypeVar("Result")

FORM_CELLS = 70
"""The width of a form's text."""


class Form(Overlay[Result]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        Binding("ctrl+s", "submit"),
    ]
    DEFAULT_CLASSES = "centred"
    AUTO_FOCUS = "Input"
    ENTER_VISITS_EVERY_FIELD = False

    def __init__(self, title: str, verb: str, keys: str = "") -> None:
        super().__init__()
        self._title, self._keys = title, keys or f"enter {verb.lower()}  tab next  esc cancel"
        self._problem = Static(classes="problem")
        self._button = Button(verb, compact=True)
        self._busy = False

    def fields(self) -> ComposeResult:
        raise NotImplementedError

    async def submit(self) -> Result:
        """Act on the fields. A `BuzzError` is shown, and the form stays as it is."""
        raise NotImplementedError

    def succeeded(self) -> None:
        """Called once `submit` has returned."""

    def buttons(self) -> ComposeResult:
        yield self._button

    def show_problem(self, text: str) -> None:
        self._problem.update(Content(text))
        self._problem.display = True
        self.call_after_refresh(self._problem.scroll_visible, animate=False)

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog", can_focus=False) as dialog:
            dialog.border_title = Content(self._title)
            dialog.border_subtitle = Content(self._keys)
            yield from self.fields()
            yield self._problem
            yield Horizontal(*self.buttons(), classes="buttons")

    def on_descendant_focus(self) -> None:
        for row in self.query(".field"):
            row.set_class(self.focused in row.children, "-current")

    def action_cancel(self) -> None:
        if not self._busy:
            self.leave()

    @on(Button.Pressed)
    def action_submit(self) -> None:
        if not self._busy:
            self._busy = True
            self.run_worker(self._submit())

    @on(Input.Submitted)
    @on(Choice.Confirmed)
    @on(OptionGrid.Confirmed)
    def _advance(self) -> None:
        is_first_pass = self.ENTER_VISITS_EVERY_FIELD and not self._problem.display
        chain = self.focus_chain
        if is_first_pass and self.focused is not chain[chain.index(self._button) - 1]:
            focus_next_field(self)
        else:
            self.action_submit()

    async def _submit(self) -> None:
        label, self._button.label = self._button.label, "Working…"
        try:
            result = await self.submit()
        except BuzzError as error:
            self.show_problem(str(error))
            self._button.label = label
            self._busy = False
        else:
            self.succeeded()
            self.leave(result)


class PromptForm(Form[Result]):
    """A form with one line to fill in."""

    def __init__(
        self,
        title: str,
        label: str,
        value: str,
        verb: str,
        on_submit: Callable[[str], Awaitable[Result]],
        note: str = "",
    ) -> None:
        super().__init__(title, verb, f"enter {verb.lower()}  esc cancel")
        self._label, self._on_submit, self._note = label, on_submit, note
        self._input = text_input("", value)

    def fields(self) -> ComposeResult:
        yield field(self._label, self._input)
        if self._note:
            yield Static(Content(self._note), classes="note")

    async def submit(self) -> Result:
        return await self._on_submit(self._input.value)


class Confirm(Form[None]):
    AUTO_FOCUS = "Input, Button"

    def __init__(
        self,
        question: str,
        words: str,
        verb: str,
        on_confirm: Callable[[], Awaitable[object]],
        name_to_type: str = "",
        cancel_label: str = "cancel",
    ) -> None:
        """`name_to_type` guards what one stray key should not do."""
        super().__init__(question, verb, f"enter {verb.lower()}  esc {cancel_label}")
        self._words, self._on_confirm, self._name_to_type = words, on_confirm, name_to_type
        self._input = text_input("Type it to confirm")

    def fields(self) -> ComposeResult:
        yield Static(Content(self._words), classes="lead" if self._name_to_type else "")
        if self._name_to_type:
            yield field("Name", self._input)

    async def submit(self) -> None:
        if self._input.value.strip().lstrip("#").casefold() != self._name_to_type.casefold():
            raise InvalidInput(f"Type {self._name_to_type} to confirm.")
        await self._on_confirm()


def focus_next_field(beside: Widget) -> None:
    """Focus the next field. One with the class `aside` is rarely changed, so it is skipped."""
    if (following := beside.screen.focus_next()) and following.has_class("aside"):
        beside.screen.focus_next()


@contextmanager
def focus_on_error(widget: Widget) -> Iterator[None]:
    """Focus this field if the block raises a `BuzzError`."""
    try:
        yield
    except BuzzError:
        widget.focus()
        raise


def field(label: str, widget: Widget, id_: str | None = None, note: str = "") -> Horizontal:
    after = [Static(note, classes="unit")] if note else []
    return Horizontal(Label(Content(label)), widget, *after, classes="field", id=id_)


def text_input(placeholder: str, value: str = "") -> Input:
    return SafeInput(value, placeholder)


class SafeInput(Input):
    def __init__(self, value: str, placeholder: str) -> None:
        super().__init__(value, placeholder, compact=True)
        self.cursor_blink = False

    def _on_paste(self, event: events.Paste) -> None:
        """Textual goes on to call the base class's handler, which would keep only one line."""
        event.text = printable(event.text).strip("\n").replace("\n", " ")


class DraftForm(Form[Result]):
    """Its text is saved as a draft until it is sent, so neither esc nor quitting loses it."""

    def __init__(self, title: str, verb: str, keys: str, draft: FormDraft) -> None:
        super().__init__(title, verb, keys)
        self._draft = draft

    @property
    def written(self) -> str:
        raise NotImplementedError

    def action_cancel(self) -> None:
        self._keep()
        if not self._busy and self.leave() and self._draft.text:
            self.notify(DRAFT_KEPT, timeout=3)

    def succeeded(self) -> None:
        self._draft.finish()

    @on(Input.Changed)
    @on(TextArea.Changed)
    def _keep(self) -> None:
        self._draft.keep(self.written)


class RevisionForm(DraftForm[Result]):
    """Edits a saved text in one box, and warns when that shows an unsaved draft instead."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+r", "start_over")]

    def __init__(
        self, title: str, verb: str, keys: str, draft: FormDraft, box: Input | SafeTextArea
    ) -> None:
        super().__init__(title, verb, keys, draft)
        self._box = box
        self._resumed = Static("This is your unsaved draft. ctrl+r drops it.", classes="warning")
        self._resumed.display = bool(draft.text)

    @property
    def written(self) -> str:
        return self._box.value if isinstance(self._box, Input) else self._box.text

    def on_mount(self) -> None:
        self._fill(self._draft.text or self._draft.start)

    def action_start_over(self) -> None:
        if self._resumed.display:
            self._resumed.display = False
            self._fill(self._draft.start)

    def _fill(self, text: str) -> None:
        if isinstance(self._box, Input):
            self._box.value = printable(text)
        else:
            self._box.set_draft(printable(text))
