"""Forms whose text is a draft until it is sent, so that neither esc nor quitting loses it."""

from typing import ClassVar, TypeVar

from textual import on
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static, TextArea

from buzz_core.text import printable
from buzz_tui.memory import KEPT, KeptDraft
from buzz_tui.screens.form import Form
from buzz_tui.widgets.composer import SafeTextArea

Result = TypeVar("Result")


class DraftForm(Form[Result]):
    def __init__(self, title: str, verb: str, keys: str, draft: KeptDraft) -> None:
        super().__init__(title, verb, keys)
        self._draft = draft

    @property
    def written(self) -> str:
        raise NotImplementedError

    def action_cancel(self) -> None:
        self._keep()
        if not self._busy and self.leave() and self._draft.text:
            self.notify(KEPT, timeout=3)

    def succeeded(self) -> None:
        self._draft.finish()

    @on(Input.Changed)
    @on(TextArea.Changed)
    def _keep(self) -> None:
        self._draft.keep(self.written)


class RevisionForm(DraftForm[Result]):
    """One box holds the draft. It could pass for the saved text, so a line says when it is not."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+r", "start_over")]

    def __init__(
        self, title: str, verb: str, keys: str, draft: KeptDraft, box: Input | SafeTextArea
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
