"""A canvas's revisions, what each one changed, and going back to one."""

from functools import partial
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core import patch
from buzz_core.client.api import canvases
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.merge import MAX_COMPARED_LINES
from buzz_core.protocol.canvas import Canvas
from buzz_core.text import counted
from buzz_tui import clock
from buzz_tui.screens.listing import Listing, Row
from buzz_tui.widgets import titles
from buzz_tui.widgets.markdown import Markdown, code_lines
from buzz_tui.widgets.reader import Reader


class HistoryScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("r", "restore")]

    def __init__(self, workspace: Workspace, conversation: Conversation) -> None:
        hints = [
            ("↑↓", "move"),
            ("enter", "changes or whole text"),
            ("r", "restore"),
            ("tab", "scroll"),
        ]
        super().__init__(hints)
        self._workspace, self._conversation = workspace, conversation
        self._revisions: list[Canvas] = []
        self._reader = Reader()
        self.list.add_class("few")
        self._shows_whole = False

    def compose(self) -> ComposeResult:
        *above, keys = super().compose()
        yield from (*above, self._reader, keys)

    @work
    async def on_mount(self) -> None:
        self.header.show(
            "Canvas history", titles.heading(self._workspace.state, self._conversation)
        )
        self.say("Loading…")
        try:
            self._revisions = await canvases.revisions(self._workspace, self._conversation)
        except BuzzError as error:
            self.say(str(error), is_problem=True)
            return
        self.show(map(self._row, self._revisions))
        is_cut = len(self._revisions) == canvases.MAX_REVISIONS
        self.say("The newest " * is_cut + counted(len(self._revisions), "revision"))

    @work(exclusive=True)
    async def action_restore(self) -> None:
        """Save its text as a new revision, so that restoring loses nothing either."""
        if not (index := self.list.highlighted):
            self.say("That is the current text. Choose an earlier revision.")
            return
        text, head = self._revisions[index].text, self._revisions[0].revision
        try:
            await self._workspace.save_canvas(self._conversation, text, head)
        except BuzzError as error:
            self.say(f"{error} Open the history again.", is_problem=True)
        else:
            self.leave()

    def _row(self, revision: Canvas) -> Row:
        content = Content.assemble(
            (f"{clock.moment_label(revision.created_at)}  ", "$quiet"),
            (self._workspace.state.people[revision.author].name, "bold"),
            ("  current" * (revision is self._revisions[0]), "$success"),
        )
        return Row(content, self._toggle, closes=False)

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
