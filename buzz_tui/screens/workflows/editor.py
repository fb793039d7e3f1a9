"""Write a workflow, and see what is wrong with it as you type."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static, TextArea

from buzz_core.client.api.workflows import WorkflowApi, approval_warning
from buzz_core.errors import BuzzError
from buzz_core.protocol import workflows
from buzz_core.protocol.relay_info import RelayInfo
from buzz_core.protocol.workflows import Workflow
from buzz_core.text import counted, printable
from buzz_core.workflows import member_names, privacy, templates
from buzz_core.workflows.definition import WorkflowDefinition, parse
from buzz_core.workflows.fields import DefinitionError
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.settings import hint
from buzz_tui.storage.window_state import DRAFT_KEPT, FormDraft, WindowState
from buzz_tui.updates import ThrottledCall
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.room.composer import SafeTextArea

_CHECK_SECONDS = 0.3
_USE_A_SECRET = (
    "A call may hold a token, so only you, your agents and admins can read this. "
    "Write {{secrets.NAME}} for it, save, and press s."
)


class WorkflowEditor(Overlay[dict[str, str]]):
    """It closes with the relay's answer, if it saved."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save"),
        Binding("ctrl+r", "start_over"),
        Binding("escape", "back"),
    ]

    def __init__(
        self,
        workflow_api: WorkflowApi,
        relay_info: RelayInfo,
        window_state: WindowState,
        channel: str,
        text: str,
        previous: Workflow | None,
    ) -> None:
        super().__init__()
        self._workflow_api, self._channel, self._previous = workflow_api, channel, previous
        self._relay_info = relay_info
        self._start = printable(text)
        subject = previous.id if previous else self._start.partition("\n")[0]
        self._draft = FormDraft(window_state, f"workflow:{channel}:{subject}", self._start)
        self._is_saving = False
        self._header = TitleBar()
        self._editor = SafeTextArea()
        self._verdict = Static(classes="verdict")
        self._checks = ThrottledCall(self, self._check, _CHECK_SECONDS)

    def compose(self) -> ComposeResult:
        keys = KeyBar(("^s", "save"), hint("editor"), ("esc", "back"))
        yield from (self._header, self._editor, self._verdict, keys)

    def on_mount(self) -> None:
        self._editor.read_only = bool(
            self._previous and self._previous.author != self._workflow_api.http.identity.key
        )
        self._editor.show_line_numbers = True
        self._editor.focus()
        self._begin()

    def action_start_over(self) -> None:
        self._draft.keep("")
        self._begin()

    def action_back(self) -> None:
        self._draft.keep(self._editor.text)
        if self.leave() and self._draft.text:
            self.notify(DRAFT_KEPT, timeout=3)

    def action_save(self) -> None:
        if not self._is_saving:
            self._is_saving = True
            self.run_worker(self._save())

    def _begin(self) -> None:
        if self._editor.read_only:
            self._header.show("Workflow", "only its author can change it")
        else:
            note = "your draft; ctrl+r starts over" if self._draft.text else ""
            self._header.show("Edit workflow" if self._previous else "New workflow", "", note)
        self._editor.load_text(self._draft.text or self._start)

    @on(TextArea.Changed)
    def _changed(self) -> None:
        self._draft.keep(self._editor.text)
        self._checks.request()

    def _check(self) -> None:
        try:
            me = self._workflow_api.http.identity.key  # Names are looked up as it is saved.
            found = parse(member_names.with_keys(self._editor.text, lambda _: me), self._channel)
        except DefinitionError as error:
            self._show_result(str(error), "$error")
        else:
            valid = f"Valid: {counted(len(found.steps), 'step')}, on {found.trigger.on}."
            advice = "" if self._editor.read_only else self._advice(found)
            self._show_result(f"{valid} {advice}".strip(), "$warning" if advice else "")

    def _advice(self, definition: WorkflowDefinition) -> str:
        if privacy.may_hold_tokens(self._editor.text, self._channel):
            return _USE_A_SECRET
        for step in definition.steps:
            if any(map(templates.secrets_in, step.texts.values())):
                return f"Line {step.line}: only a call can use a secret, so this stays as written."
        return approval_warning(definition, self._relay_info)

    async def _save(self) -> None:
        try:
            receipt = await self._workflow_api.save(
                self._channel, self._editor.text, self._previous
            )
            self._draft.finish()
            self.leave(workflows.result_in(receipt.message))
        except BuzzError as error:
            self._is_saving = False
            self._show_result(str(error), "$error")
            if isinstance(error, DefinitionError):
                self._editor.move_cursor((error.line - 1, 0))

    def _show_result(self, words: str, style: str) -> None:
        self._verdict.update(Content.styled(words, style or "$quiet"))
