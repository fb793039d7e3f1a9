"""Edit a message."""

from textual import on
from textual.app import ComposeResult

from buzz_core.client.state.conversation import Conversation
from buzz_core.protocol.chat.messages import Message
from buzz_core.text import printable
from buzz_tui.context import Context
from buzz_tui.screens.common.form import RevisionForm
from buzz_tui.settings import hint
from buzz_tui.storage.window_state import FormDraft, WindowState
from buzz_tui.widgets.room.completion import Completer
from buzz_tui.widgets.room.composer import Composer


def unsaved_edit(window_state: WindowState, message: Message) -> FormDraft:
    saved = printable(window_state.with_placeholders(message.text, message.files))
    return FormDraft(window_state, f"edit:{message.id}", saved)


class EditForm(RevisionForm[None]):
    AUTO_FOCUS = "Composer"

    def __init__(self, context: Context, conversation: Conversation, message: Message) -> None:
        self._workspace, self._window_state = context.workspace, context.window_state
        self._conversation, self._message = conversation, message
        self._composer = Composer(Completer(self._workspace.state, conversation))
        keys = f"enter save  {' '.join(hint('newline', 'new line'))}  esc cancel"
        draft = unsaved_edit(context.window_state, message)
        author = self._workspace.state.people[message.author]
        is_mine = author.key == self._workspace.me
        title = "Edit message" if is_mine else f"Edit {author.name}'s message"
        super().__init__(title, "Save", keys, draft, self._composer)

    def fields(self) -> ComposeResult:
        yield from (self._resumed, self._composer, self._composer.suggestions)

    async def submit(self) -> None:
        text = self._window_state.with_links(self._composer.text.rstrip())
        if text != self._message.text.rstrip():
            await self._workspace.edit(self._conversation, self._message, text)

    @on(Composer.Submitted)
    def _entered(self, event: Composer.Submitted) -> None:
        self._composer.set_draft(event.text)  # It stays until the relay has taken it.
        self.action_submit()
