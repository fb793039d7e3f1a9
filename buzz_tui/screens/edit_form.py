"""Edit a message."""

from textual import on
from textual.app import ComposeResult

from buzz_core.client.conversation import Conversation
from buzz_core.protocol.messages import Message
from buzz_core.text import printable
from buzz_tui.context import Context
from buzz_tui.screens.form import Form
from buzz_tui.settings import hint
from buzz_tui.widgets.completion import Completer
from buzz_tui.widgets.composer import Composer, Suggestions


class EditForm(Form[None]):
    AUTO_FOCUS = "Composer"

    def __init__(self, context: Context, conversation: Conversation, message: Message) -> None:
        keys = f"enter save  {' '.join(hint('newline', 'new line'))}  esc cancel"
        super().__init__("Edit message", "Save", keys)
        self._workspace, self._memory = context.workspace, context.memory
        self._conversation, self._message = conversation, message
        self._suggestions = Suggestions()
        self._composer = Composer(self._suggestions, Completer(context.workspace, conversation))

    def fields(self) -> ComposeResult:
        yield from (self._composer, self._suggestions)

    def on_mount(self) -> None:
        message = self._message
        self._composer.set_draft(printable(self._memory.with_marks(message.text, message.files)))

    async def submit(self) -> None:
        text = self._memory.with_links(self._composer.text.rstrip())
        if text != self._message.text.rstrip():
            await self._workspace.edit(self._conversation, self._message, text)

    @on(Composer.Submitted)
    def _entered(self, event: Composer.Submitted) -> None:
        self._composer.set_draft(event.text)  # It stays until the relay has taken it.
        self.action_submit()
