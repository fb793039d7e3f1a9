"""Read and write a channel's canvas."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from buzz_core.client import notices
from buzz_core.client.conversation import Conversation
from buzz_core.errors import BuzzError, Conflict
from buzz_core.text import printable
from buzz_tui import clock
from buzz_tui.context import Context
from buzz_tui.memory import Draft
from buzz_tui.screens.overlay import Overlay
from buzz_tui.widgets.composer import SafeTextArea
from buzz_tui.widgets.header import Header
from buzz_tui.widgets.key_bar import KeyBar
from buzz_tui.widgets.markdown import Markdown
from buzz_tui.widgets.sidebar import heading

_EMPTY = "This channel has no canvas yet. Press `e` to write one: a plan, notes, decisions."
_CONFLICT = "Your draft is kept. esc shows their version; saving again replaces it."


class CanvasScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e,enter", "edit"),
        Binding("ctrl+s", "save"),
        Binding("x", "discard"),
        Binding("escape", "back"),
    ]

    def __init__(self, context: Context, conversation: Conversation) -> None:
        super().__init__()
        self._workspace = context.workspace
        self._memory = context.memory
        self._conversation = conversation
        self._draft_key = f"{conversation.id}/canvas"
        self._base: str | None = None
        self._header = Header()
        self._page = Static()
        self._reader = VerticalScroll(self._page)
        self._editor = SafeTextArea(placeholder="Write in Markdown", highlight_cursor_line=False)
        self._editor.cursor_blink = False
        self._problem = Static(classes="problem")
        self._keys = KeyBar()

    def compose(self) -> ComposeResult:
        yield from (self._header, self._reader, self._editor, self._problem, self._keys)

    def on_mount(self) -> None:
        self._stop_listening = self._workspace.listen(self._hear)
        self._set_editing(False)

    def on_unmount(self) -> None:
        self._stop_listening()

    def action_edit(self) -> None:
        draft = self._draft or self._saved
        self._base = draft.base
        self._editor.load_text(draft.text)
        self._editor.move_cursor(self._editor.document.end)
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

    async def action_save(self) -> None:
        if not self._editor.display:
            return
        try:
            await self._workspace.save_canvas(self._conversation, self._editor.text, self._base)
        except BuzzError as error:
            is_conflict = isinstance(error, Conflict)
            if is_conflict:
                self._base = self._saved.base
                self._keep_draft()
            self._problem.update(Content(f"{error} {_CONFLICT}" if is_conflict else str(error)))
            self._problem.display = True
        else:
            self._set_editing(False)
            self.action_discard()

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

    def _hear(self, notice: notices.Notice) -> None:
        if notice == notices.ConversationChanged(self._conversation.id):
            self._redraw()

    def _set_editing(self, editing: bool) -> None:
        self._editor.display, self._reader.display = editing, not editing
        self._problem.display = False
        self.set_focus(self._editor if editing else self._reader)
        self._redraw()

    def _redraw(self) -> None:
        canvas, saved_by = self._conversation.canvas, ""
        if canvas:
            when = f"{clock.day_label(canvas.created_at)} {clock.time_label(canvas.created_at)}"
            saved_by = f"{self._workspace.people[canvas.author].name} · {when}"
        self._header.show("Canvas", heading(self._workspace, self._conversation), saved_by)
        self._page.update(Markdown(canvas.text if canvas and canvas.text.strip() else _EMPTY))
        if self._editor.display:
            self._keys.show(("^s", "save"), ("esc", "back, keeping the draft"))
        elif self._draft:
            self._keys.show(("e", "resume your draft"), ("x", "discard it"), ("esc", "back"))
        else:
            self._keys.show(("e", "edit"), ("esc", "back"))
