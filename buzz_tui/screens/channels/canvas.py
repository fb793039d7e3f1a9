"""Read and edit a channel's canvas, and browse or restore its revisions."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_core import patch
from buzz_core.client import canvases
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, Conflict
from buzz_core.merge import MAX_COMPARED_LINES, first_conflict
from buzz_core.protocol.chat import search
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.text import counted, printable
from buzz_tui import clock
from buzz_tui.context import Context
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.settings import hint
from buzz_tui.storage.window_state import Draft
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.room.composer import SafeTextArea
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import Markdown, code_lines

_MAX_WIDTH = 100
_EMPTY = "This channel has no canvas yet. Press `e` to write one: a plan, notes, decisions."
_HOW_TO_RESOLVE = "Both versions are between <<<<<<< and >>>>>>>. Keep what you want, and save."


class CanvasScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e,enter", "edit"),
        Binding("ctrl+s", "save"),
        Binding("x", "discard"),
        Binding("h", "history"),
        Binding("escape,q", "back"),
    ]

    def __init__(
        self, context: Context, conversation: Conversation, search_words: Sequence[str] = ()
    ) -> None:
        """It opens at the line that has most of the words in `search_words`."""
        super().__init__()
        self._search_words = search_words
        self._workspace = context.workspace
        self._window_state = context.window_state
        self._conversation = conversation
        self._draft_key = f"{conversation.id}/canvas"
        self._base: str | None = None
        self._header = TitleBar()
        self._reader = Reader()
        self._shown_text: str | None = None
        self._editor = SafeTextArea("Write in Markdown")
        self._problem = Static(classes="problem")
        self._keys = KeyBar()

    def compose(self) -> ComposeResult:
        yield from (self._header, self._reader, self._editor, self._problem, self._keys)

    def on_mount(self) -> None:
        self.listen_to(self._workspace.state, self._on_notification)
        self._set_editing(False)
        if self._search_words:
            self.call_after_refresh(
                self._reader.reveal,
                lambda line: sum(search.matches(line, x) for x in self._search_words),
            )

    def action_edit(self) -> None:
        draft = self._draft or self._saved
        self._base = draft.base
        self._editor.set_draft(draft.text)
        self._set_editing(True)

    def action_discard(self) -> None:
        self._window_state.keep_draft(self._draft_key, Draft())
        self._redraw()

    def action_back(self) -> None:
        if self._editor.display:
            self._keep_draft()
            self._set_editing(False)
        else:
            self.leave()

    def action_history(self) -> None:
        if self._conversation.canvas:
            self.app.push_screen(CanvasHistoryScreen(self._workspace, self._conversation))

    def action_save(self) -> None:
        if self._editor.display and not self._editor.read_only:
            self._editor.read_only = True  # A merge must not overwrite what is typed meanwhile.
            self.run_worker(self._save())

    async def _save(self) -> None:
        try:
            if first_conflict(self._editor.text) is not None:
                raise Conflict(f"A conflict is left. {_HOW_TO_RESOLVE}")
            outcome = await canvases.save(
                self._workspace, self._conversation, self._editor.text, self._base
            )
            if outcome.conflicts:
                self._base = outcome.base
                self._editor.replace(outcome.text, (0, 0), self._editor.document.end)
                self._keep_draft()
                raise Conflict(f"{outcome.merged_with} changed the same lines. {_HOW_TO_RESOLVE}")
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
        draft = self._window_state.draft(self._draft_key)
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
            self._window_state.keep_draft(self._draft_key, draft)

    def _on_notification(self, notification: notifications.Notification) -> None:
        if notification == notifications.ConversationChanged(self._conversation.id):
            self._redraw()

    def _set_editing(self, editing: bool) -> None:
        self._editor.display = editing
        self._reader.display = not editing
        self._problem.display = False
        self.set_focus(self._editor if editing else self._reader)
        self._redraw()

    def _redraw(self) -> None:
        state, canvas, saved_by = self._workspace.state, self._conversation.canvas, ""
        if canvas:
            when = clock.moment_label(canvas.created_at)
            saved_by = f"{state.people[canvas.author].name} · {when}"
        self._header.show("Canvas", titles.heading(state, self._conversation), saved_by)
        text = canvas.text if canvas and canvas.text.strip() else _EMPTY
        if text != self._shown_text:
            self._shown_text = text
            self._reader.show(lambda width: Markdown(text).lines(min(width, _MAX_WIDTH)))
        rest = [("h" if canvas else "", "history"), ("esc", "back")]
        if self._editor.display:
            self._keys.show(("^s", "save"), hint("editor"), ("esc", "back, keeping the draft"))
        elif self._draft:
            self._keys.show(("e", "resume your draft"), ("x", "discard it"), *rest)
        else:
            self._keys.show(("e", "edit"), *rest)


class CanvasHistoryScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("r", "restore")]

    def __init__(self, workspace: Workspace, conversation: Conversation) -> None:
        hints = [("↑↓", "move"), ("enter", "changes or whole text"), ("r", "restore")]
        self._reader = Reader()
        super().__init__([*hints, ("tab", "scroll")], bottom=self._reader)
        self._workspace, self._conversation = workspace, conversation
        self._revisions: list[Canvas] = []
        self.list.add_class("few")
        self._shows_whole = False

    @work
    async def on_mount(self) -> None:
        where = titles.heading(self._workspace.state, self._conversation)
        self.header.show("Canvas history", where)
        self.set_status("Loading…")
        with self.showing_errors():
            self._revisions = await canvases.revisions(self._workspace, self._conversation)
            self.show(map(self._row, self._revisions))
            is_cut = len(self._revisions) == canvases.MAX_REVISIONS
            count = counted(len(self._revisions), "revision")
            self.set_status(f"The newest {count}" if is_cut else count)

    @work(exclusive=True)
    async def action_restore(self) -> None:
        """Save its text as a new revision, so that restoring loses nothing either."""
        if not (index := self.list.highlighted):
            self.set_status("That is the current text. Choose an earlier revision.")
            return
        text = self._revisions[index].text
        head = self._revisions[0].revision
        try:
            await self._workspace.save_canvas(self._conversation, text, head)
        except BuzzError as error:
            self.show_error(f"{error} Open the history again.")
        else:
            self.leave()

    def _row(self, revision: Canvas) -> ListRow:
        content = Content.assemble(
            (f"{clock.moment_label(revision.created_at)}  ", "$quiet"),
            (self._workspace.state.people[revision.author].name, "bold"),
            ("  current" if revision is self._revisions[0] else "", "$success"),
        )
        return ListRow(content, self._toggle, closes=False)

    def _toggle(self) -> None:
        self._shows_whole = not self._shows_whole
        self._show_revision()

    @on(OptionList.OptionHighlighted)
    def _show_revision(self) -> None:
        index = self.list.highlighted or 0
        text, *before = (revision.text for revision in self._revisions[index : index + 2])
        changes = "It has too many lines to compare. enter shows the whole text."
        if max(each.count("\n") for each in (text, *before)) < MAX_COMPARED_LINES:
            changes = patch.changes("".join(before), text) or "This revision changed nothing."
        self._reader.show(
            Markdown(text).lines if self._shows_whole else partial(code_lines, changes, "diff")
        )
        self._reader.scroll_home(animate=False)
