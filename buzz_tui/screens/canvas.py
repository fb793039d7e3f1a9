"""Read and write a channel's canvas."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api import canvases
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError, Conflict
from buzz_core.merge import first_conflict
from buzz_core.protocol import search
from buzz_core.text import printable
from buzz_tui import clock
from buzz_tui.context import Context
from buzz_tui.listening import listen
from buzz_tui.memory import Draft
from buzz_tui.screens.canvas_history import HistoryScreen
from buzz_tui.screens.overlay import Overlay
from buzz_tui.settings import hint
from buzz_tui.widgets.composer import SafeTextArea
from buzz_tui.widgets.header import Header
from buzz_tui.widgets.key_bar import KeyBar
from buzz_tui.widgets.markdown import Markdown
from buzz_tui.widgets.reader import Reader
from buzz_tui.widgets.titles import heading

_WIDEST = 100
_EMPTY = "This channel has no canvas yet. Press `e` to write one: a plan, notes, decisions."
_SETTLE = "Both versions are between <<<<<<< and >>>>>>>. Keep what you want, and save."


class CanvasScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e,enter", "edit"),
        Binding("ctrl+s", "save"),
        Binding("x", "discard"),
        Binding("h", "history"),
        Binding("escape,q", "back"),
    ]

    def __init__(self, context: Context, conversation: Conversation, sought: str = "") -> None:
        """It opens at the line that has most of the words in `sought`."""
        super().__init__()
        self._sought = sought.split()
        self._workspace = context.workspace
        self._memory = context.memory
        self._conversation = conversation
        self._draft_key = f"{conversation.id}/canvas"
        self._base: str | None = None
        self._header = Header()
        self._reader = Reader()
        self._shown_text: str | None = None
        self._editor = SafeTextArea("Write in Markdown")
        self._problem = Static(classes="problem")
        self._keys = KeyBar()

    def compose(self) -> ComposeResult:
        yield from (self._header, self._reader, self._editor, self._problem, self._keys)

    def on_mount(self) -> None:
        self._stop_listening = listen(self._workspace.state, self._hear)
        self._set_editing(False)
        if self._sought:
            self.call_after_refresh(
                self._reader.reveal, lambda line: sum(search.matches(line, x) for x in self._sought)
            )

    def on_unmount(self) -> None:
        self._stop_listening()

    def action_edit(self) -> None:
        draft = self._draft or self._saved
        self._base = draft.base
        self._editor.set_draft(draft.text)
        self._set_editing(True)

    def action_discard(self) -> None:
        self._memory.keep_draft(self._draft_key, Draft())
        self._redraw()

    def action_back(self) -> None:
        if self._editor.display:
            self._keep_draft()
            self._set_editing(False)
        else:
            self.leave()

    def action_history(self) -> None:
        if self._conversation.canvas:
            self.app.push_screen(HistoryScreen(self._workspace, self._conversation))

    def action_save(self) -> None:
        if self._editor.display and not self._editor.read_only:
            self._editor.read_only = True  # A merge must not overwrite what is typed meanwhile.
            self.run_worker(self._save())

    async def _save(self) -> None:
        try:
            if first_conflict(self._editor.text) is not None:
                raise Conflict(f"A conflict is left. {_SETTLE}")
            outcome = await canvases.save(
                self._workspace, self._conversation, self._editor.text, self._base
            )
            if outcome.conflicts:
                self._base = outcome.base
                self._editor.replace(outcome.text, (0, 0), self._editor.document.end)
                self._keep_draft()
                raise Conflict(f"{outcome.merged_with} changed the same lines. {_SETTLE}")
        except BuzzError as error:
            self._problem.update(Content(str(error)))
            self._problem.display = True
            if (line := first_conflict(self._editor.text)) is not None:
                self._editor.move_cursor((line, 0), center=True)
        else:
            self._set_editing(False)
            self.action_discard()
            if outcome.merged_with:
                self.notify(f"Saved, with {outcome.merged_with}'s changes merged in.", markup=False)
        finally:
            self._editor.read_only = False

    @property
    def _draft(self) -> Draft | None:
        draft = self._memory.draft(self._draft_key)
        return None if draft == Draft() else draft

    @property
    def _saved(self) -> Draft:
        canvas = self._conversation.canvas
        return Draft(printable(canvas.text), canvas.revision) if canvas else Draft()

    @on(SafeTextArea.Changed)
    def _keep_draft(self) -> None:
        if self._editor.display:
            changed = self._editor.text != self._saved.text
            draft = Draft(self._editor.text, self._base) if changed else Draft()
            self._memory.keep_draft(self._draft_key, draft)

    def _hear(self, notice: notifications.Notification) -> None:
        if notice == notifications.ConversationChanged(self._conversation.id):
            self._redraw()

    def _set_editing(self, editing: bool) -> None:
        self._editor.display, self._reader.display = editing, not editing
        self._problem.display = False
        self.set_focus(self._editor if editing else self._reader)
        self._redraw()

    def _redraw(self) -> None:
        canvas, saved_by = self._conversation.canvas, ""
        if canvas:
            when = clock.moment_label(canvas.created_at)
            saved_by = f"{self._workspace.state.people[canvas.author].name} · {when}"
        self._header.show("Canvas", heading(self._workspace.state, self._conversation), saved_by)
        text = canvas.text if canvas and canvas.text.strip() else _EMPTY
        if text != self._shown_text:
            self._shown_text = text
            self._reader.show(lambda width: Markdown(text).lines(min(width, _WIDEST)))
        rest = [("h" if canvas else "", "history"), ("esc", "back")]
        if self._editor.display:
            self._keys.show(("^s", "save"), hint("editor"), ("esc", "back, keeping the draft"))
        elif self._draft:
            self._keys.show(("e", "resume your draft"), ("x", "discard it"), *rest)
        else:
            self._keys.show(("e", "edit"), *rest)
